"""The packages of the answer key. The inference is developed on some, and tested on the others.

A test set is chosen before it is scored, and is only ever scored as a whole.
"""

from typing import NamedTuple


class Package(NamedTuple):
    """A release on PyPI, with the paths of its code and its tests in the source distribution.

    A package without `tests` holds models, and is run by its class in `model_runs.py`. `needs` are
    the requirements to install for it, and `flags` further arguments for pytest.
    """

    requirement: str
    code: str
    tests: str | None = None
    needs: tuple[str, ...] = ()
    flags: tuple[str, ...] = ()
    is_annotated: bool = False
    is_application: bool = False

    @property
    def name(self):
        return self.requirement.partition("==")[0]


LIBRARIES = {
    "development": [
        Package("sqlparse==0.4.4", "sqlparse", "tests"),
        Package("toolz==0.12.1", "toolz", "toolz"),
        Package("Markdown==3.3.7", "markdown", "tests"),
        Package("pyflakes==3.2.0", "pyflakes", "pyflakes/test"),
        Package("semantic_version==2.10.0", "semantic_version", "tests"),
        Package("voluptuous==0.13.1", "voluptuous", "voluptuous/tests/tests.py"),
        Package("pyasn1==0.5.1", "pyasn1", "tests/type"),
        Package("parsimonious==0.10.0", "parsimonious", "parsimonious/tests", ("regex",)),
        Package("nameparser==1.1.3", "nameparser", "tests.py"),
        Package("treelib==1.6.1", "treelib", "tests", ("future==1.0.0",)),
        Package("h11==0.12.0", "h11", "h11/tests", flags=("-k", "not against_stdlib_http")),
        Package(
            "croniter==1.4.1",
            "src/croniter",
            "src/croniter/tests",
            needs=("python-dateutil==2.9.0.post0", "pytz==2024.2", "tzlocal==5.2"),
            flags=("-k", "not test_speed"),
        ),
        Package("argh==0.26.2", "argh", "test", ("iocapture==0.1.2", "mock==5.1.0")),
        Package("cachetools==5.3.3", "src/cachetools", "tests"),
        Package("isodate==0.6.1", "src/isodate", "src/isodate/tests"),
        Package("pathspec==0.9.0", "pathspec", "pathspec/tests"),
        Package("rfc3986==1.5.0", "src/rfc3986", "tests"),
    ],
    "test": [
        Package("Mako==1.2.4", "mako", "test"),
        Package("pycparser==2.22", "pycparser", "tests"),
        Package("jmespath==1.0.1", "jmespath", "tests"),
        Package("mistune==2.0.5", "mistune", "tests"),
        Package("Cerberus==1.3.4", "cerberus", "cerberus/tests", ("setuptools==69.5.1",)),
        Package("python-slugify==5.0.2", "slugify", "test.py", ("text-unidecode==1.3",)),
        Package("hyperframe==5.2.0", "hyperframe", "test"),
        Package("tomlkit==0.13.2", "tomlkit", "tests", is_annotated=True),
    ],
}
# These also use the running environment, for torch and for what this project's own tests need.
MODELS = {
    "development": [
        Package("vit-pytorch==0.17.3", "vit_pytorch", needs=("einops==0.8.1",)),
        Package("efficientnet_pytorch==0.7.1", "efficientnet_pytorch"),
        Package("pytorch-pretrained-bert==0.4.0", "pytorch_pretrained_bert"),
        Package("pytorch-tabnet==1.2.0", "pytorch_tabnet"),
        Package("torchfm==0.7.0", "torchfm"),
    ],
    "test": [
        Package("dnc==1.1.0", "dnc"),
        Package("linformer-pytorch==0.19.3", "linformer_pytorch", needs=("matplotlib==3.10.0",)),
        Package("resnest==0.0.5", "resnest"),
        Package("wavenet_vocoder==0.1.1", "wavenet_vocoder"),
    ],
}
DJANGO = ("Django==4.2.16", "pytest==8.3.4", "pytest-django==4.9.0")
WEB = {
    "development": [
        Package(
            "ihatemoney==6.1.5",
            "ihatemoney",
            "ihatemoney/tests",
            needs=(
                "ihatemoney==6.1.5",
                "Flask==2.2.5",
                "Flask-SQLAlchemy==2.5.1",
                "SQLAlchemy==1.4.54",
                "libfaketime==2.1.0",
                "pytest==8.3.4",
                "pytest-flask==1.3.0",
            ),
            flags=("-p", "pytest_flask.plugin"),
            is_application=True,
        ),
        Package(
            "django-todo==2.5.0",
            "todo",
            "todo/tests",
            needs=(*DJANGO, "django-todo==2.5.0", "django-autocomplete-light==3.11.0"),
            flags=("-p", "pytest_django.plugin", "--ds=todo_site.settings"),
            is_application=True,
        ),
    ],
    "test": [
        Package(
            "django-contrib-comments==2.2.0",
            "django_comments",
            "tests",
            needs=DJANGO,
            # Its script makes the settings when it is imported.
            flags=("-p", "tests.runtests", "-p", "pytest_django.plugin"),
            is_application=True,
        ),
    ],
}
PACKAGES = {"libraries": LIBRARIES, "models": MODELS, "web": WEB}
