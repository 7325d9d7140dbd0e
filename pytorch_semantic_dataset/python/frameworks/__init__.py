"""What `auto` knows of the libraries that call their users' code, or make attributes for them.

Each module that is listed below defines a `Framework`, which `inference/findings.py` describes. To add
another, write such a module and list it. The other modules hold what several of them need.
"""

from . import (
    argparse,
    celery,
    click,
    django,
    fastapi,
    flask,
    flask_sqlalchemy,
    pytest,
    pytorch,
    request_state,
    sqlalchemy,
    standard_library,
)

FRAMEWORKS = (
    argparse.FRAMEWORK,
    celery.FRAMEWORK,
    click.FRAMEWORK,
    django.FRAMEWORK,
    fastapi.FRAMEWORK,
    fastapi.WITH_HTTPX,
    flask.FRAMEWORK,
    flask_sqlalchemy.FRAMEWORK,
    flask_sqlalchemy.RELEASE_2,
    pytest.FRAMEWORK,
    pytorch.FRAMEWORK,
    request_state.FRAMEWORK,
    sqlalchemy.FRAMEWORK,
    sqlalchemy.RELEASE_1_4,
    standard_library.FRAMEWORK,
)
