# /// script
# [tool.bisectrix]
# title = "Flask cannot be imported with Werkzeug 3"
# source_url = "https://github.com/pallets/werkzeug/issues/2789"
# package = "flask"
# range = ">=2.0.2,<=3.0.3"
# python = "3.10"
# bad = "2.2.2"
# ///
import flask

app = flask.Flask("demo")
app.add_url_rule("/items/<name>", "item", lambda name: name)
with app.test_request_context():
    assert flask.url_for("item", name="a b") == "/items/a%20b"
