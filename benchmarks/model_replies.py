"""An OpenAI-compatible endpoint that writes down each prompt, and replays a recorded reply.

For call N about the report NAME, it writes NAME.N.prompt.md and answers with NAME.N.reply.md. With
no such file it fails, so the job asks no more. `reports.py --model-replies FOLDER` starts it: run
that once for the first prompts, again for the second ones, and a third time for the result.
"""

import json
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import quote, unquote


class RecordedModel(ThreadingHTTPServer):
    def __init__(self, folder: Path) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.calls = folder, Counter[str]()
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def url_for(self, name: str) -> str:
        return f"http://127.0.0.1:{self.server_port}/{quote(name.replace('/', '-'))}/v1"

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: RecordedModel

    def do_POST(self) -> None:
        name = unquote(self.path.split("/")[1]).replace("/", "-")
        messages = json.loads(self.rfile.read(int(self.headers["content-length"])))["messages"]
        self.server.calls[name] += 1
        prompt, reply = (
            self.server.folder / f"{name}.{self.server.calls[name]}.{kind}.md"
            for kind in ("prompt", "reply")
        )
        prompt.write_text("\n\n".join(one["content"] for one in messages) + "\n", encoding="utf-8")
        if not reply.exists():
            self.send_error(503, "No reply is recorded")
            return
        chunk = {"choices": [{"index": 0, "delta": {"content": reply.read_text(encoding="utf-8")}}]}
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        self.wfile.write(f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n".encode())

    def log_message(self, *_: object) -> None:
        pass
