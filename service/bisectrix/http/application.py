"""The FastAPI application: its routes, and how it answers an error."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from typing import Any

from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.staticfiles import StaticFiles
from pydantic.json_schema import models_json_schema

from bisectrix import __version__
from bisectrix.bundled import WEB
from bisectrix.http import api, operations, pages, problems
from bisectrix.http.auth import may_read
from bisectrix.http.middleware import SAFETY_HEADERS, RequestMiddleware
from bisectrix.http.pages import api_docs
from bisectrix.http.pages.errors import error_page
from bisectrix.http.service import Service

_FOR_PROGRAMS = ("/api/", "/webhooks/", "/healthz", "/metrics", "/openapi.json")


def create_application(
    service: Service,
    webhooks: Sequence[APIRouter] = (),
    tasks: Sequence[Callable[[], AbstractAsyncContextManager[object]]] = (),
) -> FastAPI:
    """`webhooks` check their own senders. `tasks` last as long as the server."""

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        async with AsyncExitStack() as running:
            for task in (service.callbacks.running, *tasks):
                await running.enter_async_context(task())
            yield

    application = _Application(
        title="Bisectrix",
        version=__version__,
        summary="Find the first release of a Python package in which a reproducer fails.",
        lifespan=lifespan,
        # FastAPI's own route builds the schema on the event loop, and its viewers need a CDN.
        openapi_url=None,
        separate_input_output_schemas=False,
        generate_unique_id_function=lambda route: route.name,
    )
    application.state.service = service
    reading = [Depends(may_read)]
    for router in api.ROUTERS:
        responses = problems.documented(401, 422, 503)
        application.include_router(router, dependencies=reading, responses=responses)
    for router in pages.ROUTERS:
        application.include_router(router, dependencies=reading, include_in_schema=False)
    for router in (pages.SIGN_IN, api_docs.router):  # open on a private service too
        application.include_router(router, include_in_schema=False)
    for router in (operations.router, *webhooks):
        application.include_router(router)
    application.mount("/static", _CachedFiles(directory=WEB / "static"))
    for kind in (*problems.EXPECTED, Exception):
        application.add_exception_handler(kind, _answer_error)
    application.add_middleware(RequestMiddleware, service=service)
    return application


class _CachedFiles(StaticFiles):
    """Unlike the pages, these hold nothing private, so a browser may keep them."""

    def file_response(self, *arguments: Any, **options: Any) -> Response:
        response = super().file_response(*arguments, **options)
        response.headers["Cache-Control"] = "no-cache"
        return response


class _Application(FastAPI):
    def openapi(self) -> dict[str, Any]:
        """The schema, with the models of the bodies that routes read for themselves."""
        if self.openapi_schema:
            return self.openapi_schema
        schema = super().openapi()
        _, more = models_json_schema(
            [(model, "validation") for model in (problems.Problem, *api.BODIES)],
            ref_template="#/components/schemas/{model}",
        )
        models = schema["components"]["schemas"] = more["$defs"] | schema["components"]["schemas"]
        # Or a viewer makes one up, with "string" in every field, which is refused when sent.
        for operation in (one for path in schema["paths"].values() for one in path.values()):
            body = operation.get("requestBody", {}).get("content", {}).get("application/json", {})
            if examples := [one["value"] for one in body.get("examples", {}).values()]:
                models[body["schema"]["$ref"].rpartition("/")[2]]["examples"] = examples
        return schema


async def _answer_error(request: Request, error: Exception) -> Response:
    for_programs = request.scope["path"].startswith(_FOR_PROGRAMS)
    response = problems.document(error) if for_programs else await error_page(request, error)
    response.headers.update(SAFETY_HEADERS)  # a 500 is sent from outside the middleware
    return response
