import random
import string

import pytest

from pytorch_semantic_dataset.credentials import without_credentials

SHOWN = {
    "http://user:SECRET@host/x.zip": "http://host/x.zip",
    "HTTPS://SECRET@host:8443": "HTTPS://host:8443",
    "https://user:SECRET@[::1]:80/x": "https://[::1]:80/x",
    "https://user:SECRET@host:port/x": "https://host:port/x",
    "https://user:SE?C#R ET@host/x": "https://host/x",
    "https://me@corp:SEC/RET@host/x": "https://host/x",
    "/lists/http:/user:SECRET@host/x.zip": "/lists/http:/host/x.zip",
    "s3://KEY:ab/cd@bucket/x": "s3://bucket/x",
    "s3://KEY:12/cd@bucket": "s3://bucket",
    "s3://KEY:/a@b@bucket/x": "s3://bucket/x",
    "s3://KEY:ab/cd@bucket/runs/me@lab/store": "s3://bucket/runs/me@lab/store",
    "s3://KEY:SECRET@bucket/runs/me@lab/store": "s3://bucket/runs/me@lab/store",
    "https://host/store?sig=SEC/R@ET&se=1#part": "https://host/store#part",
    "https://host?sig=SEC@RET": "https://host",
    "git+http://host/r.git?private_token=SECRET@main": "git+http://host/r.git@main",
    "git+http://host/r.git?user=me@lab&token=SECRET": "git+http://host/r.git",
    "git+http://host/r.git@main?token=SECRET#egg=r": "git+http://host/r.git@main#egg=r",
    "git+https://me:SEC/RET@host/r@release/1": "git+https://host/r@release/1",
    "git+ssh://git:SECRET@host/r@v1": "git+ssh://git@host/r@v1",
    "hf://hf_SECRET@datasets/me/r@v1": "hf://datasets/me/r@v1",
    "pip:a @ https://me:SECRET@host/a.whl#sha256=0": "pip:a @ https://host/a.whl#sha256=0",
    "simplecache::zip://a::s3://KEY:a/b@bucket/x.zip": "simplecache::zip://a::s3://bucket/x.zip",
    "odd://a?sig=SECRET::http://me:SECRET@host?sig=SECRET": "odd://a::http://host",
}
HARMLESS = [
    "s3://bucket/runs/me@lab/store",
    "http://127.0.0.1:8000/runs/me@lab",
    "git+http://127.0.0.1:8000/r.git@main#subdirectory=a/b",
    "git+ssh://git@host:22/r@v1",
    "git+ssh://git@host:org/r@v1",
    "git+git@host:/r.git@v1",
    "git+file:///home/me@lab/r@v1",
    "hf://datasets/me/r@refs/pr/1/store",
    "hf://gpt2@main",
    "abfs://container@account.dfs.core.windows.net/store",
    "/home/me@lab/what?",
    "Is http://host:80 up? Ask me@lab.",
]


@pytest.mark.parametrize(("url", "shown"), [*SHOWN.items(), *zip(HARMLESS, HARMLESS, strict=True)])
def test_a_url_is_shown_without_credentials(url, shown):
    assert without_credentials(url) == shown
    assert without_credentials(shown) == shown
    message = "Cannot use {0} (no '{0}': 404). Try {0}, or {0}."
    assert without_credentials(message.format(url)) == message.format(shown)


def test_any_secret_key_is_removed():
    draw = random.Random(0)
    for marks in ("/+=", "@:%!") * 1000:
        secret = "".join(draw.choices(string.ascii_letters + string.digits + marks * 4, k=40))
        for url in (f"s3://KEY:{secret}@bucket/me@lab", f"s3://bucket/me@lab?sig=a{secret}a"):
            assert without_credentials(url) == "s3://bucket/me@lab"
