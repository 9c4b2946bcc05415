"""No command sends a secret to the service or the store. Every one here is made up."""

from contextlib import contextmanager

import pytest

import upmass
from upmass.operations.store.objects import Objects
from upmass.tasking import TaskingClient, WindowRequest

KEY = "-----BEGIN " + "PRIVATE KEY-----\n" + "bWFkZSB1cA" * 6 + "\n"
PASSWORD = "winter" + "2031x"


def refused(desk, call, *arguments, **options):
    before = len(desk.twin.history.uploads), len(desk.twin.history.windows)
    with pytest.raises(upmass.InputError, match="holds") as raised:
        desk.call(call, *arguments, **options)
    assert (len(desk.twin.history.uploads), len(desk.twin.history.windows)) == before
    assert not any(secret in str(raised.value) + str(desk.notes) for secret in (desk.twin.token, PASSWORD))
    return str(raised.value)


def stored(desk):
    objects = Objects(desk.settings)
    return b"".join(objects.get(name).data for name in objects.names(""))


@contextmanager
def as_in_0_2():
    """It only warned of secrets."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("upmass.builder.OwnSecrets.find", lambda *_: None)
        patch.setattr("upmass.builder.secrets.search.find_secrets", lambda *_: iter(()))
        patch.setattr("upmass.tasking.bearer.BearerToken.keep_out_of", lambda *_: None)
        yield


def test_parameters_are_allowed_with_the_job_file_but_the_token_is_not(desk):
    for call in (upmass.deploy, upmass.rehearse):
        arguments = ["FM1", desk.job] if call is upmass.deploy else [desk.job]
        assert "allow_secrets" in refused(desk, call, *arguments, parameters={"password": PASSWORD})
        assert "allow_secrets" not in refused(desk, call, *arguments, parameters={"a": desk.twin.token})
    desk.says("one", top='allow_secrets = ["upmass.toml"]')
    refused(desk, upmass.deploy, "FM1", desk.job, parameters={"a": desk.twin.token})
    assert desk.run(parameters={"password": PASSWORD}).state == "booked"


def test_upload_and_book(desk):
    for name, text in {"key": KEY, ".env": "A=1", "plain": "A=1", "token": desk.twin.token}.items():
        (desk.folder / name).write_text(text)
    for name, destination in [("key", "/persist/"), (".env", "/persist/a"), ("plain", "/persist/id_rsa")]:
        assert "--allow-secrets" in refused(desk, upmass.upload, "FM1", desk.folder / name, destination)
        desk.call(upmass.upload, "FM1", desk.folder / name, destination, allow_secrets=True)
    refused(desk, upmass.upload, "FM1", desk.folder / "token", "/persist/", allow_secrets=True)
    command = ["/persist/a", "--password", PASSWORD]
    refused(desk, upmass.book, "FM1", 60, command)
    refused(desk, upmass.book, "FM1", 60, ["/persist/a", desk.twin.token], allow_secrets=True)
    refused(desk, upmass.book, "FM1", 60, parameters={"a": [{"b": desk.twin.token}]}, allow_secrets=True)
    assert desk.call(upmass.book, "FM1", 60, command, allow_secrets=True).id


def test_the_bare_client_does_not_send_its_token(twin):
    client = TaskingClient(twin.url, twin.token)
    window = WindowRequest(type="a", satellite_id="FM1", start=0, duration=60, parameters={"a": twin.token})
    with pytest.raises(upmass.InputError, match="token"):
        client.upload("FM1", "SDR", "/persist/a", twin.token.encode(), False)
    with pytest.raises(upmass.InputError, match="token"):
        client.book(window)
    assert twin.history.requests == []


def test_an_allowed_key_flies_and_a_teammate_can_roll_back_to_it(desk):
    run = desk.with_store().write({"key": KEY}, ["true"], 'allow_secrets = ["key"]').run()
    assert desk.teammate().call(upmass.rollback, "FM2", run.run_id).runs[0].release == run.release


def test_what_an_earlier_upmass_recorded_goes_no_further(desk):
    with as_in_0_2():
        in_file = desk.write({"a": desk.twin.token}, ["true"]).run()
        with_key = desk.write({"a": KEY}, ["true"]).run()
        in_parameter = desk.says("one").run(parameters={"a": desk.twin.token})
    for run in (in_file, in_parameter):
        refused(desk, upmass.rollback, "FM1", run.run_id, again=True)
        refused(desk, upmass.move, run.run_id)
    refused(desk, upmass.deploy, "FM1", desk.says("two").job, replace=True)
    refused(desk, upmass.rollback, "FM2", with_key.run_id)
    # FM1 has that key already, so nothing more leaks.
    assert desk.call(upmass.rollback, "FM1", with_key.run_id, again=True).uplink_bytes == 0
    desk.with_store().call(upmass.status)
    assert with_key.run_id.encode() in stored(desk)
    assert desk.twin.token.encode() not in stored(desk) and KEY.encode() not in stored(desk)
