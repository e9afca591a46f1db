"""Asks a real language model for a script, with Bisectrix's own prompt and client.

llama-server -m model.gguf -c 4096 -n 200 --port 8080 &
python scripts/check_model.py http://127.0.0.1:8080/v1
"""

import sys

from bisectrix.propose import extract, to_request
from bisectrix.propose.language_model import client, prompt
from bisectrix.settings import load_settings

REPORT = "The check of sample 1.3 fails for me.\n\n```\nValueError: wrong\n```\n"
OPTIONS = {"package": "sample"}

if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    question = prompt.question_about(to_request(extract(REPORT, {}, OPTIONS), OPTIONS))
    reply = client.reply_to(prompt.INSTRUCTIONS, question, load_settings(model_url=sys.argv[1]))
    print(reply.strip() or sys.exit("The reply is empty."))
