"""What counts as a secret. Every one here is made up, and is put together as the tests run."""

import base64
import gzip
import io
import random
import string
import tarfile
import zipfile
from urllib.parse import quote

import pytest

import upmass
from support.job_folders import refusal
from support.jobs import write_job
from upmass.builder import OwnSecrets, secret_in_file
from upmass.builder.secrets import contents


def made_up(length, letters=string.ascii_letters + string.digits):
    return "".join(random.Random(length).choices(letters, k=length))


TOKEN = f"{made_up(14)}/{made_up(15)}+z"
BEGIN, END = (f"-----{word} RSA PRIVATE KEY-----" for word in ("BEGIN", "END"))
KEY = f"{BEGIN}\n{made_up(64)}\n{END}\n"


def kind(name, content, allowed=False, settings=None):
    data = content if isinstance(content, bytes) else content.encode()
    secret = secret_in_file(name, data, OwnSecrets(settings or upmass.Settings(token=TOKEN)), allowed)
    return secret and secret.kind


def zipped(name, text):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, text)
    return file.getvalue()


def tarred(name, data):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w:xz") as tar:
        entry = tarfile.TarInfo(name)
        entry.size = len(data)
        tar.addfile(entry, io.BytesIO(data))
    return file.getvalue()


LOOKALIKES = [
    ("key", KEY),
    ("account.json", '{"key": "' + KEY.replace("\n", "\\n") + '"}'),
    ("a.py", f'KEY = ("{BEGIN}\\n"\n    "{made_up(64)}\\n")'),
    ("late.bin", bytes(2_000_000) + KEY.encode()),
    ("kubeconfig", b"client-key-data: " + base64.b64encode(KEY.encode())),
    ("key.der", bytes.fromhex("302e020100300506032b657004220420") + made_up(32).encode()),
    ("notes.txt", KEY.encode("utf-16")),
    ("keys.gz", gzip.compress(KEY.encode())),
    ("backup.tar.xz", tarred("inner.zip", zipped("home/.env", "A=1"))),
    ("a.csv", "user,AKIA" + made_up(16, string.ascii_uppercase)),
    ("a.txt", "ghp_" + made_up(36)),
    ("a.ini", f"aws_secret_access_key = {made_up(20)}/{made_up(19)}"),
    ("a.sh", "export DB_PASSWORD=" + "winter_2031"),
    ("a.sh", f"tool --api-key {made_up(24)} x"),
    ("a.sh", f"get -H 'Authorization: Bearer {made_up(30)}'"),
    ("a.yml", f"url: postgres://me:{made_up(13)}@db/x"),
    ("a.py", f"token = '{made_up(32, '0123456789abcdef')}'"),
    ("a.py", 'login(password="' + "-".join(["purple", "otter", "ladder", "moon"]) + '")'),
    ("a.cu", f'#define API_KEY "{made_up(20)}"'),
    ("a.json", f'{{"kty": "EC", "x": "{made_up(43)}", "d": "{made_up(44)}"}}'),
    ("a.ipynb", f'{{"source": ["api_key = \\"{made_up(32)}\\"\\n"]}}'),
    ("config.json", f'{{"auths": {{"host": {{"auth": "{made_up(28)}"}}}}}}'),
    ("Makefile", f"API_KEY ?= {made_up(32)}"),
    ("a.cu", f'const char api_key[33] = "{made_up(32)}";'),
    ("a.py", 'password = "' + 'otter7"'),
    *(
        (name, form.replace("VALUE", made_up(40)))
        for name, form in [
            *(
                ("a.py", form)
                for form in ('API_KEY_PROD = "VALUE"', 'DB_PASS = "VALUE"', "SPIRE_KEY = r'VALUE'")
            ),
            *(("a.py", form) for form in ('secret = (\n    "VALUE"\n)', 'api_key = """VALUE"""')),
            *(("a.py", form) for form in ('os.getenv("MY_TOKEN", "VALUE")', '"Bearer " + "VALUE"')),
            *(
                ("a.sh", form)
                for form in ('T="${API_TOKEN:-VALUE}"', "curl -s -u me:VALUE", "sshpass -p VALUE")
            ),
            ("a.sh", "aws configure set aws_secret_access_key VALUE"),
            *(("a.txt", form) for form in ("https://VALUE@host/a", "https://host/a?X-Amz-Signature=VALUE")),
            *((name, "VALUE\n") for name in ("token.txt", "conf/api_key", "master.key", ".vault-token")),
        ]
    ),
    *((name, "A=1") for name in (".env", "conf/.env.production", "id_rsa", "aws/credentials", "me.p12")),
]
ORDINARY = [
    ("a.py", f'if text.startswith("{BEGIN}"):\n    pem = "{BEGIN}\\n" + body + "\\n{END}"'),
    ("a.py", "token = next_token2\nlogin(password=args.password2, secret=secret1234)\nsecret=sha256sum"),
    ("a.py", 'token = os.environ["API_TOKEN"]; SECRET_KEY = "AWS_SECRET_V2"; private_key = "keys/2024.pem"'),
    ("a.py", 'token = "sentinel2_level1c"; SYNC_TOKEN = "0x1ACFFC1D1ACFFC1D"; pad_token = "<extra_id_0>"'),
    ("a.sh", 'PASSWORD="${PASSWORD:-}" API_KEY=$KEY_2024 secret=$(cat /persist/s1) tool --token "$TOKEN_01"'),
    ("a.yml", "api_key: your-key-here-123\npassword: changeme1\nsecret: 1.2345e-05\ntoken: 123456789012345"),
    ("a.json", "\n".join(f'{{"token": "{made_up(32 + n, "0123456789abcdef")}"}}' for n in range(9))),
    ("a.csv", "region,scene\nASIAPACIFICREGIONALS,ASIA2024010112000000"),
    ("README.md", "The password is asked for. Send `Bearer YOUR_TOKEN_GOES_HERE` to https://user:pass@host."),
    ("a.py", f'cache_key = "{made_up(32)}"; token_id = "{made_up(33)}"; second_pass = "median_3x3"'),
    ("a.py", 'os.environ.get("API_TOKEN", "your-token-here"); secret = (block_size2 * n)'),
    ("a.sh", 'curl -u "$USER:$PASSWORD1"; : "${API_TOKEN:-$FALLBACK_2}"; echo password: sha256'),
    ("a.rs", "let password = read_password1;"),
    ("a.ipynb", '{"source": ["token = next_token2\\n", "password = input(\\"Password: \\")\\n"]}'),
    *((name, made_up(44)) for name in ("public.key", "checksum.txt")),
    ("answer.key", "forest_and_water"),
    ("cert.pem", KEY.replace("RSA PRIVATE KEY", "CERTIFICATE")),
    ("weights.bin", random.Random(0).randbytes(500_000)),
    ("weights.txt", base64.encodebytes(random.Random(0).randbytes(500_000))),
    ("cut.gz", gzip.compress(b"abc" * 99)[:15]),
    *((name, "A = 1") for name in (".env.example", "id_rsa.pub", "credentials.py", "env", "tokens.txt")),
]


@pytest.mark.parametrize(("name", "content"), LOOKALIKES, ids=[name for name, _ in LOOKALIKES])
def test_a_lookalike_is_found_unless_it_is_allowed(name, content):
    assert kind(name, content) and not kind(name, content, allowed=True)


@pytest.mark.parametrize(("name", "content"), ORDINARY, ids=[name for name, _ in ORDINARY])
def test_ordinary_code_and_data_are_no_secret(name, content):
    assert not kind(name, content)


def test_the_token_is_found_in_any_spelling_and_cannot_be_allowed():
    spellings = [TOKEN, quote(TOKEN, safe=""), TOKEN.replace("/", "\\/"), zipped("a", TOKEN)]
    spellings += [TOKEN.encode(encoding) for encoding in ("utf-16", "utf-16-be", "utf-32")]
    spellings += [base64.b64encode(f"{before}{TOKEN}\n".encode()) for before in ("", "a", "ab")]
    assert {kind("a", each, allowed=True) for each in spellings} == {"the Tasking token"}
    assert kind(TOKEN, "", allowed=True)


def test_unpacking_is_bounded(monkeypatch):
    monkeypatch.setattr(contents, "MAX_UNPACKED_BYTES", 1000)
    assert sum(len(data) for _, data in contents.contents("a.gz", gzip.compress(bytes(10**6)))) < 3000


def test_every_source_of_the_users_secrets_counts_even_if_it_is_overridden(tmp_path, monkeypatch):
    secrets = [made_up(length) for length in range(30, 36)]
    (tmp_path / "upmass").mkdir()
    (tmp_path / "upmass/config.toml").write_text(f'token = "Bearer {secrets[0]}"')
    (tmp_path / "aws").write_text(f"[work]\naws_secret_access_key = {secrets[3]}\n")
    variables = {"XDG_CONFIG_HOME": tmp_path, "AWS_SHARED_CREDENTIALS_FILE": tmp_path / "aws"}
    for name, value in (
        variables | {"UPMASS_TOKEN": secrets[1], "AWS_SECRET_ACCESS_KEY": secrets[4]}
    ).items():
        monkeypatch.setenv(name, str(value))
    settings = upmass.Settings(token=secrets[2], s3_options={"aws_secret_access_key": secrets[5]})
    found = [kind("a", secret, settings=settings) for secret in secrets]
    assert found == ["the Tasking token"] * 3 + ["your AWS secret"] * 3


def check(job):
    return upmass.check(job, settings=upmass.Settings(token=TOKEN))


def test_allow_secrets_names_each_file_and_is_no_part_of_the_release(tmp_path):
    step = {"run": ["true"], "env": {"API_KEY": made_up(20)}}

    def job(*allowed):
        return write_job(tmp_path, {"conf/key": f"#\n{KEY}"}, [step], f"allow_secrets = {list(allowed)}")

    assert [problem.place for problem in refusal(check, job())] == ["upmass.toml:8", "conf/key:2"]
    (problem,) = refusal(check, job("upmass.toml", "conf"))
    assert 'allow_secrets = ["upmass.toml", "conf", "conf/key"]' in problem.fix
    assert check(job("upmass.toml", "conf/key")).release == check(job("conf/key", "x", "upmass.toml")).release


def test_one_script_is_allowed_by_a_comment(tmp_path):
    (script := tmp_path / "a.py").write_text(f"key = '''{KEY}'''\n")
    (problem,) = refusal(check, script)
    script.write_text(f"# {problem.fix.split('`')[1]}\n{script.read_text()}")
    assert check(script).warnings == []


def test_an_error_in_a_key_does_not_quote_the_token(tmp_path):
    [problem] = refusal(check, write_job(tmp_path, steps=["true"], top=f'downlink_cap = "{TOKEN}"'))
    assert "[secret]" in problem.message and TOKEN not in str(problem)


def test_nor_does_one_from_evaluate_or_plan(tmp_path):
    job = write_job(tmp_path / "job", steps=["true"], top=f'downlink_cap = "{TOKEN}"')
    (tmp_path / "places.csv").write_text("name,lat,lon\nA,1,2\n")
    (tmp_path / "campaign.toml").write_text(
        'name = "a"\njob = "job"\nsatellites = "all"\nplaces = "places.csv"'
    )
    settings = upmass.Settings(token=TOKEN)
    for call, path, keywords in (upmass.evaluate, job, {"data": job}), (upmass.plan, tmp_path, {}):
        with pytest.raises(upmass.JobError, match=r"\[secret\]"):
            call(path, settings=settings, **keywords)


def test_the_token_is_refused_throughout_the_job_file_and_no_problem_quotes_a_secret(tmp_path):
    top = f"""allow_secrets = ["upmass.toml"]
        outputs = ["{TOKEN}"]
        downlink_cap = "5 MB"
        parameters = {{ a = "{TOKEN}" }}
        capture = {{ payload = "SDR", run = ["rfcollect", "{{output}}", "{TOKEN}"] }}"""
    steps = [{"run": [TOKEN], "env": {"A": TOKEN}}, f"git clone https://me:{made_up(13)}@example.org/a"]
    problems = refusal(check, write_job(tmp_path, steps=steps, top=top))
    assert [each.line for each in problems if "holds the Tasking token" in each.message] == [5, 7, 8, 11, 12]
    assert TOKEN[:12] not in str(problems) and made_up(13) not in str(problems)


def test_the_token_is_found_in_a_compiled_kernel(tmp_path):
    source = (
        f'__constant__ unsigned char text[] = "{TOKEN}";\n__global__ void k(int *x) {{ *x = text[*x]; }}\n'
    )
    job = write_job(tmp_path, steps=["true"], top='[kernels]\nmodule = "k.cu"')
    (job / "k.cu").write_text(source)
    assert [(each.file, each.message) for each in refusal(check, job)] == [
        ("kernels/k.ptx", "This holds the Tasking token.")
    ]
