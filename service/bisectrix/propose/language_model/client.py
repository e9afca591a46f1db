"""One call of an OpenAI-compatible endpoint, within limits on time and size."""

import time
from importlib.util import find_spec
from typing import TYPE_CHECKING

from bisectrix.settings import Settings

if TYPE_CHECKING:
    from openai.types.chat import ChatCompletionMessageParam

_MOST_CHARACTERS = 100_000


class NoReply(Exception):
    """Its message has no address or key, and nothing that the endpoint said."""


def reply_to(instructions: str, question: str, settings: Settings) -> str:
    """What has arrived by the limit counts: a model that rambles may have begun with a script."""
    if not find_spec("openai"):
        raise NoReply("The client is missing. Run `pip install '.[model]'` in the clone.")
    import openai

    deadline, reply = time.monotonic() + settings.model_seconds, ""
    # Always a key of ours, or the library would send OPENAI_API_KEY to whichever endpoint this is.
    key = settings.model_key.get_secret_value() if settings.model_key else "none"
    messages: list[ChatCompletionMessageParam] = [
        {"role": "system", "content": instructions},
        {"role": "user", "content": question},
    ]
    try:
        with openai.OpenAI(
            base_url=settings.model_url, api_key=key, timeout=settings.model_seconds, max_retries=0
        ) as client:
            chat = client.chat.completions
            for chunk in chat.create(model=settings.model, messages=messages, stream=True):
                reply += "".join(choice.delta.content or "" for choice in chunk.choices[:1])
                if len(reply) > _MOST_CHARACTERS or time.monotonic() > deadline:
                    break
    except openai.APIStatusError as error:
        advice = "Check model_url, model and model_key, and the model's context size."
        raise NoReply(f"It answered with status {error.status_code}. {advice}") from None
    except Exception as error:  # the library checks no chunk, so nonsense may raise anything
        if not reply:
            advice = "Check model_url and model_seconds."
            raise NoReply(f"No reply could be read ({type(error).__name__}). {advice}") from None
    return reply[:_MOST_CHARACTERS]
