"""What counts as a secret, and that none is left in anything that a build with no flags gives."""

import ast
import random
import string
import uuid

import pytest
from helpers import GARAGE, write_tree
from made_up import all_text, drawn, keys, private_key_lines

import pytorch_semantic_dataset as psd
from pytorch_semantic_dataset.policy import kingfisher, scanning
from pytorch_semantic_dataset.policy.redaction import KnownSecrets, redact
from pytorch_semantic_dataset.policy.scanning import scan
from pytorch_semantic_dataset.sources.copies import scanned as scanned_copies
from pytorch_semantic_dataset.tasks.config import TASK_NAMES

NAMES = [
    "api_key", "API_KEY_PROD", "apiKey", "password", "DB_PASS", "PGPASSWORD", "db_pwd", "passwd",
    "client_secret", "SECRET_KEY", "accessToken", "HF_TOKEN", "token", "OPENAI_KEY", "private_key2",
    "passphrase", "credentials", "secret_for_signing",
]  # fmt: skip
# `$N` is the name, and `$V` the literal.
WRAPPERS = [
    "$N = $V", "$N\t=\t$V", "$N = \\\n    $V", "$N: Optional[str] = $V", "self.$N = $V",
    "a = $N = $V", "user, $N = 'ada', $V", "print($N := $V)", "config['$N'] = $V",
    "os.environ['$N'] = $V", "x = {'$N': $V}", "x = dict($N=$V)", "def f(a, $N: str = $V): ...",
    "f = lambda $N=$V: 0", "$N = (\n    # Ours.\n    $V\n)", "$N = [$V]", "$N = {'prod': $V}",
    "$N = $V if live else None", "$N = os.getenv('K') or $V", "$N = os.getenv('K', $V)",
    "x = os.getenv('$N', default=$V)", "x = os.environ.get('$N') or $V", "$N = SecretStr($V)",
    "$N: str = Field(default=$V)", "$N: Annotated[str, Field(default=$V)]", "$N = $V.strip()",
    "x = Field($V, alias='$N')", "$N = unwrap(other($V))", "os.environ.setdefault('$N', $V)",
    "parser.add_argument('-k', '--$N', type=str, default=$V)", "run(['tool', '--$N', $V])",
    "x = [('$N', $V)]", "ok = $N == $V", "ok = $V != request.form['$N']", "ok = $N in ($V, None)",
    "def get_$N():\n    return $V", "client.set_$N($V)", "# $N = $V",
]  # fmt: skip
QUOTES = ['"$K"', "'$K'", '"""$K"""', "'''$K'''", 'b"$K"', 'r"$K"', 'f"$K"', 'u"$K"']
TEXTS = [
    "$S://ada:$K@$H/db", "$S://:$K@$H", "$S://$K@$H/repo", "$S://$H/v1?$N=$K&q=1", "$S://$H/?a=1&$N=$K",
    "host=db user=ada $N=$K dbname=x", "Server=db;UID=sa;$N=$K;", "export $N=$K && run", "$N: $K",
    "tool --$N $K", "Authorization: Bearer $K", "<$N>$K</$N>",
]  # fmt: skip
SCHEMES = [
    "postgresql", "postgresql+psycopg", "mysql+pymysql", "mongodb+srv", "redis", "amqps", "https",
    "jdbc:mysql", "git+https", "my-own.v2",
]  # fmt: skip
HOSTS = ["localhost", "127.0.0.1:5432", "db", "db.garage-lab.org:3306", "[::1]", "{host}"]
ALPHABETS = [
    string.ascii_letters + string.digits, string.ascii_letters + string.digits + "-_",
    string.ascii_letters, string.ascii_lowercase + string.digits, "0123456789abcdef",
    string.ascii_uppercase + string.digits,
]  # fmt: skip


def planted(rng):
    """Return a made-up key, and a statement that has it."""
    key = "".join(rng.choices(rng.choice(ALPHABETS), k=rng.randint(16, 48)))
    key = str(uuid.UUID(int=rng.getrandbits(128))) if rng.random() < 0.05 else key
    literal = rng.choice(QUOTES)
    if rng.random() < 0.6:
        code = rng.choice(WRAPPERS).replace("$V", literal)
    else:
        text = rng.choice(TEXTS)
        code = rng.choice([f"x = {literal.replace('$K', text)}", f"x = 1  # {text}"])
    parts = {"$N": rng.choice(NAMES), "$S": rng.choice(SCHEMES), "$H": rng.choice(HOSTS), "$K": key}
    for mark, part in parts.items():
        code = code.replace(mark, part)
    return key, code


def cleaned(*texts):
    return [redact(text, matches) for _, text, matches in scan(enumerate(texts))]


def test_made_up_keys_go_whatever_their_name_wrapper_quotes_and_scheme():
    rng = random.Random(0)
    cases = [planted(rng) for _ in range(5000)]
    results = cleaned(*(code for _, code in cases))
    left = [code for (key, code), result in zip(cases, results, strict=True) if key[-12:] in result]
    assert len(left) <= len(cases) // 200, left
    for (_, code), result in zip(cases, results, strict=True):
        ast.parse(result)
        assert result.count("\n") == code.count("\n")
    assert cleaned(*results) == results


def test_with_no_flags_they_are_in_no_table_export_task_or_report(options, tokenizer, tmp_path):
    rng = random.Random(1)
    cases = [planted(rng) for _ in range(300)]
    files = {
        f"garage/site{n}.py": "".join(f"{code}\n" for _, code in cases[n::30])
        + f"\n\ndef part{n}(a: int) -> int:\n    'Add to the number that is given.'\n    return a + {n}\n"
        for n in range(30)
    }
    source = write_tree(tmp_path / "source", GARAGE | files)
    out = tmp_path / "out"
    store = psd.build(out / "store", **options | {"source": source, "alignment": "causal"})
    psd.export(store, out / "dense")
    psd.report(store, out / "report.html")
    rows = [list(psd.task(store, name, split="all", workers=1)) for name in TASK_NAMES]
    everything = (
        all_text(out, tokenizer) + str(rows) + str(list(psd.analyze(source, analyzer="ty")))
    )
    assert "Add to the number" in everything
    left = [code for key, code in cases if key[-12:] in everything]
    assert len(left) <= len(cases) // 100, left
    assert store.stats["replaced"]["secret"] >= len(cases) - len(left)
    assert psd.audit(store)["passed"] and psd.audit(out / "dense")["passed"]
    assert (source / "garage/site0.py").read_text() == files["garage/site0.py"]


@pytest.mark.parametrize(
    ("code", "secret"),
    [
        ('PASSWORD = "$K"', "hunter2"),
        ('db_password: str = "$K"', "correct horse battery staple"),
        ('SECRET_KEY = "$K"', "django-insecure-#k3^(x)%s!9z{q}*w=+7u@f_0b$r"),
        ('connect(user="ada", password="$K")', "it's pässwörd"),
        ('get(url, auth=("ada", "$K"))', "marlinfish"),
        ('server.login("ada", "$K")', "marlinfish"),
        ('password = config("DB_PASSWORD", default="$K")', "marlinfish"),
        ('password = decrypt("$K")', "Summer2024!"),
        ('URL = "postgresql://ada:$K@localhost/db"', "marlinfish"),
        ('URL = "postgresql://ada@lab.org:$K@localhost/db"', "sw@rd#fish"),
        ('URL = "https://me:$K@host"', "42/Rest9x7Kq2m"),
        ('DSN = "host=db password=$K dbname=x"', "marlinfish"),
        ('DSN = "SERVER=db;PWD=$K;UID=sa"', "sw,ord&fish"),
        ('DSN = "SERVER=db;PWD={$K};UID=sa"', "x7Kq2mZ9pW4v"),
        ('BODY = \'{"password": "$K"}\'', "marlinfish"),
        ('BODY = "{\\"password\\": \\"$K\\"}"', "marlinfish"),
        ('"""Try it.\n\n>>> connect(password="$K")\n"""', "marlinfish"),
        ('run("curl -u ada:$K host")', "Summer2024"),
        ('run("mysql -uroot -p$K db")', "marlin42fish"),
        ("run(\"sshpass -p '$K' ssh host\")", "marlin42fish"),
        ("run(\"CREATE USER ada IDENTIFIED BY '$K'\")", "marlin42fish"),
        ("run(\"CREATE USER ada WITH PASSWORD '$K'\")", "marlin42fish"),
        ('CONFIG = """\ndb:\n  password: $K\n"""', "marlin42fish"),
        ('PASSWORDS = {"ada": "$K"}', "marlin42fish"),
        ('match password:\n    case "$K": ...', "marlin42fish"),
        ('URL = ("postgresql://ada:"\n    "$K" "@host/db")', "marlinfish"),
        ('URL = "postgresql://ada:$K" + "@host/db"', "marlinfish"),
        ('send({"Authorization": "Token " + "$K"})', "x7Kq2mZ9pW4v"),
        ('password = "Sum" + "$K"', "mer-fish"),
        ('token = ("x7Kq2mZ9pW4v"  # First half.\n    "$K")', "bT5nR8"),
        ('api_key = """\n$K\n"""', "x7Kq2mZ9pW4v\nbT5nR8"),
        ('api_key = "$K"', "x7Kq2mZ9pW4v\\\nbT5nR8"),
        ('api_key = f"$K{suffix}"', "x7Kq2mZ9pW4v"),
        ('KEY = b"$K"', r"\x8f\x12q\xa7\x03\xe4Z\x99\xc1"),
        ("PRIVATE_KEY = $K", "0x" + drawn(64, "0123456789abcdef")),
        ("password = $K", "48213377"),
    ],
)
def test_a_chosen_password_goes_whole(code, secret):
    (result,) = cleaned(code := f"é = 1\n{code}\n".replace("$K", secret))
    ast.parse(result)
    assert "REDACTED_SECRET" in result and result.count("\n") == code.count("\n")
    assert secret[:5] not in result and secret[-4:] not in result


def test_a_secret_goes_from_code_that_cannot_be_parsed():
    assert cleaned('def f(:\n    print "a"\n  password = "hunter2"\n') == [
        'def f(:\n    print "a"\n  password = "REDACTED_SECRET"\n'
    ]


PLACES = [
    'value = "{}"',
    "value = b'{}'  # kingfisher:ignore",
    "# It was {}.",
    'get("https://api.garage-lab.org/?a=1&b=/{}&c=2")',
    'def f():\n    """Ünïcode 🔑, and then\n    {}\n    """',
    'value = f"{{prefix}} {}"',
    'call(headers={{"x": "a\\n{}"}})',
    'token = "{}"',
]


def test_a_known_services_key_goes_wherever_it_stands():
    cases = [
        (rule, value, f"x = a@b.T\n{place.format(value)}\ns = '#'")
        for seed, place in enumerate(PLACES)
        for rule, value in keys(seed).items()
    ]
    for (rule, value, _), (_, text, matches) in zip(
        cases, scan(enumerate(c[2] for c in cases)), strict=True
    ):
        assert [(match.rule, text[match.start : match.end]) for match in matches] == [(rule, value)]
        ast.parse(redact(text, matches))


def test_a_private_key_goes_however_it_is_written():
    lines = private_key_lines()
    results = cleaned(
        'pem = """{}"""'.format("\n".join(lines)),
        'pem = "{}"'.format("\\n".join(lines)),
        "pem = (\n{}\n)".format("\n".join(f'    b"{line}\\n"' for line in lines)),
        'private_key = """{}"""'.format("\n".join(lines)),
    )
    for text in results:
        ast.parse(text)
        assert not any(line in text for line in lines[1:-1])
    assert not any(matches for _, _, matches in scan(enumerate(results)))


def test_a_repeated_secret_goes_from_strings_and_numbers_but_renames_nothing():
    value = "a" + drawn(31, "0123456789abcdef")
    text = f"n = 0x{value}  # {value}\n{value} = 1\n"
    result = redact(text, KnownSecrets([value]).with_repeats(text, []))
    assert result == f"n = REDACTED_SECRET  # REDACTED_SECRET\n{value} = 1\n"


ORDINARY = r"""
eos_token = "<|end_of_the_text_here|>"
password_field = "user_password_confirmation"
api_key = os.environ["SERVICE_API_KEY_V2"]
api_key = os.getenv("SERVICE_API_KEY", "")
secret_key = "your-secret-key-goes-here-2024"
password = getpass("Password for the database: ")
password = form.get("pw").decode("utf-8")
CONF_PASSWORD = "smtp_password"
API_KEY = "X-Api-Key"
private_key = "certs/server.pem"
parser.add_argument("--password", dest="login_password", help="What to log in with")
columns = ["name", "password", "email"]
tokenizer = "HuggingFaceTB/SmolLM2-135M"
token_class = "RobertaForTokenClassification"
url = f"postgres://{user}:{password}@{host}/db?password={password}"
url = "postgres://%s:%s@localhost:5432/db" % (user, password)
url = "https://user:pass@host:8080/@scope/name git+ssh://git@host:lab/app.git@v1"
query = "UPDATE users SET password=? WHERE password=:old"
print("password: " + password + "\n", f"{connect(password=given)}")
token = "google/flan-t5-xl"
pad_token = "Qwen2VLForCausalLM"
classes = {"token": "Wav2Vec2CTCTokenizer", "key": "scaled_mm_bf16_fp8"}
token_file = "data/c4_v2_8k.bin"
TOKEN = r"[a-zA-Z0-9_]+[a-z0-9]"
custom_pass = "fuse_linear"
ERROR_WRONG_PASSWORD = 1323
digest = "e76f9bcecc52b8ff711239a2f7547d5353df95878ab232f0773c1d95928b92f8"
is_key = text.startswith("-----BEGIN RSA PRIVATE KEY-----")
def log_in(password: str = "", token: "Token" = None):
    '''Log in, as in `log_in(password=given)`.

    :param password: The user's own.
    '''
"""


def test_ordinary_code_stays_as_it_is():
    assert cleaned(ORDINARY)[0].splitlines() == ORDINARY.splitlines()


def test_the_scanner_is_not_run_for_code_without_a_keys_form(monkeypatch, cold_cache):
    monkeypatch.setattr(kingfisher, "_scan", None)
    code = f'digest = "{drawn(64, "0123456789abcdef")}"  # See video/{drawn(20)}.'
    assert cleaned(code) == [code]


def test_a_second_load_reads_no_file_for_secrets(tmp_path, monkeypatch):
    source = write_tree(tmp_path, {"a.py": 'PASSWORD = "hunter2"\n', "b.py": "b = 1\n"})
    first = list(psd.analyze(source, analyzer="ty"))
    monkeypatch.setattr(scanned_copies, "read_copy", None)
    monkeypatch.setattr(scanning, "find_secrets", None)
    assert list(psd.analyze(source, analyzer="ty")) == first
    assert first[0]["definition"] == 'PASSWORD = "REDACTED_SECRET"'


def test_the_summary_counts_them_and_a_flag_keeps_them(tmp_path, cli):
    code = 'PASSWORD = "hunter2"\nAUTHOR = "ada@garage-lab.org"\n'
    command = ["analyze", write_tree(tmp_path, {"a.py": code}), "--analyzer", "ty"]
    plain, kept = cli(*command), cli(*command, "--keep-secrets", "--clean")
    assert "hunter2" not in plain.out and "ada@" in plain.out and "Replaced: 1 secret" in plain.err
    assert "hunter2" in kept.out and "ada@" not in kept.out
