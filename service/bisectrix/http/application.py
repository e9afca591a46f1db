"""The FastAPI application: its routes, and how it answers an error."""

from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.staticfiles import StaticFiles

from bisectrix import __version__
from bisectrix.bundled import WEB
from bisectrix.http import api, api_docs, operations, problems
from bisectrix.http.middleware import SAFETY_HEADERS, RequestMiddleware
from bisectrix.http.pages import bug, cell, check_fix, grid, jobs, new_job, runners, sign_in, sweeps
from bisectrix.http.pages.rendering import page
from bisectrix.http.service import Service
from bisectrix.http.visit import Visit, admit

_FOR_PROGRAMS = ("/api/", "/webhooks/", "/healthz", "/metrics", "/openapi.json")


def create_application(service: Service, *webhooks: APIRouter) -> FastAPI:
    """`webhooks` check their own senders."""
    application = FastAPI(
        title="Bisectrix",
        version=__version__,
        summary="Find the first release of a Python package in which a reproducer fails.",
        # FastAPI's own route builds the schema on the event loop, and its viewers need a CDN.
        openapi_url=None,
        separate_input_output_schemas=False,
        generate_unique_id_function=lambda route: route.name,
    )
    application.state.service = service
    application.state.metrics = metrics = operations.Metrics(service)
    admitted, refusals = [Depends(admit)], problems.documented(401, 422, 503)
    for router in api.ROUTERS:
        application.include_router(router, dependencies=admitted, responses=refusals)
    for one in (new_job, jobs, cell, check_fix, grid, bug, sweeps, runners):
        application.include_router(one.router, dependencies=admitted, include_in_schema=False)
    for router in (sign_in.router, api_docs.router):  # open on a private service too
        application.include_router(router, include_in_schema=False)
    for router in (operations.router, *webhooks):
        application.include_router(router)
    application.mount("/static", StaticFiles(directory=WEB / "static"))
    for kind in (*problems.EXPECTED, Exception):
        application.add_exception_handler(kind, _answer_error)
    application.add_middleware(RequestMiddleware, service.settings, metrics.requests)
    return application


async def _answer_error(request: Request, error: Exception) -> Response:
    if request.scope["path"].startswith(_FOR_PROGRAMS):
        response = problems.document(error)
    else:
        response = await _error_page(request, error)
    response.headers.update(SAFETY_HEADERS)  # a 500 is sent from outside the middleware
    return response


async def _error_page(request: Request, error: Exception) -> Response:
    problem, visit = problems.problem_of(error), Visit(request)
    if problem.status != 401:
        response = page(visit, "error.html", problem.status, problem=problem)
    elif kept := await new_job.keep_unsent_form(request):
        return kept
    else:
        back = request.scope["path"] if request.method == "GET" else "/"
        back += f"?{request.url.query}" if request.query_params else ""
        response = page(visit, "sign_in.html", 401, next=back, error=None)
    response.headers.update(problems.headers_of(problem, error))
    return response
