"""`/console`. The page is static, and uses the public API like any other client."""

from starlette.requests import Request
from starlette.responses import Response

from tokenbus_frontend.console.page import Page
from tokenbus_frontend.dialects.common.openai_errors import error_body
from tokenbus_frontend.pipeline import Pipeline
from tokenbus_frontend.pipeline.dialect import About, PlainRoute, Route

_PAGE = Page(
    "chat.html",
    styles=["theme.css", "chat.css", "tokens.css"],
    scripts=[
        "dom.js",
        "failures.js",
        "api.js",
        "tokens.js",
        "card.js",
        "reply.js",
        "conversation.js",
        "models.js",
        "scrolling.js",
        "chat.js",
    ],
)
_ABOUT = About("A page to chat on", reply_media_type="text/html")


async def show_console(request: Request, pipeline: Pipeline) -> Response:
    return _PAGE.response()


ROUTES: list[Route] = [PlainRoute("GET", ("/console",), show_console, error_body, _ABOUT, is_public=True)]
