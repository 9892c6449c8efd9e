"""The page's routes. They give nothing but the page itself, its films and the model's answers."""

import secrets
from typing import Any

import flask
from werkzeug.exceptions import HTTPException, RequestEntityTooLarge

from agira_jax.core.errors import UserError
from agira_jax.core.pages.files import plain
from agira_jax.core.viewer.panel import typed
from agira_jax.core.viewer.session import Session

LARGEST_UPLOAD = 200 * 2**20
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def make_app(session: Session, key: str = "") -> flask.Flask:
    """With a `key`, a browser must first have opened the address that holds it."""
    app, request = flask.Flask(__name__), flask.request
    # Another site could point its own name at this machine, and then read the page.
    app.config.update(MAX_CONTENT_LENGTH=LARGEST_UPLOAD, TRUSTED_HOSTS=["localhost", "127.0.0.1"])
    _guard(app, session, key)

    @app.get("/")
    def page() -> flask.Response:
        return app.send_static_file("index.html")

    @app.get("/panel.js")
    def script() -> flask.Response:
        return flask.Response(session.panel.script.read_bytes(), mimetype="text/javascript")

    @app.get("/api/about")
    def about() -> Any:
        return plain(session.about() | {"largest_upload": LARGEST_UPLOAD})

    @app.get("/films/<name>/<any(picture, outlines):part>.png")
    def picture(name: str, part: str) -> flask.Response:
        return flask.Response(getattr(session.films[name], part), mimetype="image/png")

    @app.post("/api/upload")
    def upload() -> Any:
        return {"film": session.films.upload(request.get_data())}

    @app.post("/api/<any(phantom, film, answer, case, verdict, nearest):verb>")
    def act(verb: str) -> Any:
        with session.foreground():
            return plain(_act(session, verb, dict(request.get_json())))

    return app


def _act(session: Session, verb: str, asked: dict[str, Any]) -> dict[str, Any]:
    if verb == "phantom":
        return session.phantom(int(asked["number"]))
    if verb == "case":
        return session.cases.at(asked)
    if verb == "nearest":
        text = typed(asked, "text")
        return session.cases.nearest(None if text else session.films[asked.get("film")], text)
    film = session.films[asked.get("film")]
    if verb == "answer":
        return session.panel.answer(film, asked, session.films)
    if verb == "verdict":
        if film.row is None:
            raise UserError("Verdicts are kept for a data set's cases only.")
        session.cases.judge(film.row, asked)
    return film.facts | {
        "reference": None if film.row is None else session.cases.reference(film.row)
    }


def _guard(app: flask.Flask, session: Session, key: str) -> None:
    request, cookie = flask.request, f"key-{secrets.token_hex(4)}"

    @app.before_request
    def admit() -> None:
        given = request.args.get("key") or request.cookies.get(cookie, "")
        if key and not secrets.compare_digest(given.encode(), key.encode()):
            flask.abort(403, "Open the whole address that the command printed.")
        if (
            request.headers.get("Sec-Fetch-Site", "same-origin") != "same-origin"
            and request.path != "/"
        ):
            flask.abort(403, "Only the page itself may ask.")
        if session.stage and request.endpoint not in ("page", "static", "about"):
            flask.abort(503, "The model is not ready yet.")

    @app.after_request
    def protect(response: flask.Response) -> flask.Response:
        if key and request.path == "/" and response.status_code < 400:
            response.set_cookie(cookie, key, httponly=True, samesite="Strict")
        response.headers.update(_HEADERS)
        return response

    @app.errorhandler(UserError)
    @app.errorhandler(OSError)
    def refuse(error: Exception) -> Any:
        return {"error": str(error)}, 400

    @app.errorhandler(HTTPException)
    def explain(error: HTTPException) -> Any:
        too_large = f"This file is larger than {LARGEST_UPLOAD >> 20} MB."
        said = too_large if isinstance(error, RequestEntityTooLarge) else error.description
        return {"error": said}, error.code
