"""What chipq-cloud asks of Google to let a user in to a TPU's hosts."""

import json

import pytest
from rigs.cloud import stand_in

KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAda"
LINE = f"ada:{KEY} ada"
LOGIN = {"name": "my-tpu", "user": "ada", "key": KEY}


def add_tpu(cloud, **metadata):
    cloud.guest_attributes["my-tpu"] = [{"hostkeys/ssh-ed25519": "AAAA"}]
    metadata = {key.replace("_", "-"): value for key, value in metadata.items()}
    return cloud.add_tpu("my-tpu", metadata=metadata)


def changes(cloud):
    return [r for r in cloud.requests if r.method == "PATCH" or "importSsh" in r.path]


def test_a_key_is_added_once_and_the_other_metadata_stays(cloud, ask):
    node = add_tpu(cloud, startup_script="true", ssh_keys="bob:ssh-rsa AAAB bob")
    assert [ask("admit", **LOGIN)["user"] for _ in range(2)] == ["ada", "ada"]
    assert node["metadata"] == {
        "startup-script": "true",
        "ssh-keys": f"bob:ssh-rsa AAAB bob\n{LINE}",
    }
    assert len(changes(cloud)) == 1


@pytest.mark.parametrize(
    ("common", "own", "is_added"),
    [
        (LINE, {}, False),
        (f"ada:{KEY}", {}, False),
        (LINE, {"block_project_ssh_keys": "true"}, True),
        (f"bob:{KEY} bob", {}, True),
        (f"ada:{KEY}longer ada", {}, True),
        (f'ada:{KEY} google-ssh {{"expireOn":"2020-01-01T00:00:00+0000"}}', {}, True),
    ],
)
def test_a_key_of_the_project_counts_only_if_it_lets_the_user_in(cloud, ask, common, own, is_added):
    cloud.update_looks = 1
    cloud.project_metadata["ssh-keys"] = common
    add_tpu(cloud, **own)
    ask("admit", **LOGIN)
    assert len(changes(cloud)) == is_added


@pytest.mark.parametrize(
    ("common", "own", "user"),
    [
        ("TRUE", None, "ada_example_com"),
        ("false", "true", "ada_example_com"),
        ("true", "FALSE", "ada"),
    ],
)
def test_the_node_decides_on_os_login_or_else_the_project(cloud, ask, common, own, user):
    cloud.project_metadata["enable-oslogin"] = common
    add_tpu(cloud, **({"enable_oslogin": own} if own else {}))
    assert [ask("admit", **LOGIN)["user"] for _ in range(2)] == [user, user]
    assert len(changes(cloud)) == 1
    assert [name for name, _ in cloud.logins("my-tpu")] == [user]


def test_an_expired_key_is_imported_again(cloud, ask):
    add_tpu(cloud, enable_oslogin="true")
    accounts = [{"username": "first"}, {"username": "main", "primary": True}]
    cloud.login_profiles[cloud.service_account] = {
        "posixAccounts": accounts,
        "sshPublicKeys": {"f": {"key": KEY, "expirationTimeUsec": "1000"}},
    }
    assert ask("admit", **LOGIN)["user"] == "main"
    [request] = changes(cloud)
    assert (request.query, json.loads(request.body)) == ({"projectId": cloud.project}, {"key": KEY})


def test_each_refusal_names_its_own_cure(cloud, ask):
    node = add_tpu(cloud)
    cloud.disabled_services = {"compute", "oslogin"}
    cloud.viewers.add(cloud.service_account)
    message, remedy = ask.fails("forbidden", "admit", **LOGIN)
    assert "no permission to add an ssh key" in message and "roles/tpu.admin" in remedy

    node["metadata"] = {"enable-oslogin": "true"}
    message, remedy = ask.fails("forbidden", "admit", **LOGIN)
    assert "OS Login API is not enabled" in message and "enable oslogin.googleapis.com" in remedy


def test_nothing_is_changed_on_a_guess_or_over_another_change(cloud, ask):
    node = add_tpu(cloud)
    cloud.inject((503, {"Retry-After": "600"}, b""), path="/compute/")
    assert "Compute Engine API is failing" in ask.fails("busy", "admit", **LOGIN)[0]
    assert not changes(cloud)

    cloud.inject(
        None, stand_in.error(409, "Another operation is in progress."), path="/nodes/my-tpu"
    )
    assert "another change" in ask.fails("busy", "admit", **LOGIN)[0]

    # It is found only in the list of all zones, which is not what an update may go by.
    cloud.inject(stand_in.error(404, "Not found."), path="/nodes/my-tpu")
    assert "only just been made" in ask.fails("busy", "admit", **LOGIN)[0]

    node["state"] = "PREEMPTED"
    assert ask("admit", **LOGIN)["reason"] == "was preempted"
    assert node["metadata"] == {}


def test_what_a_host_publishes_cannot_become_a_line_or_a_command(cloud, ask):
    add_tpu(cloud, ssh_keys=LINE)
    cloud.guest_attributes["my-tpu"] = [
        {
            "deviceInfo/hostname": "w-0; true",
            "hostkeys/ssh-rsa": "AAAA\n* ssh-rsa BBBB",
            "hostkeys/ssh-ed25519": "CCCC",
        }
    ]
    [worker] = ask("admit", **LOGIN)["workers"]
    assert (worker["instance"], worker["keys"]) == (None, ["ssh-ed25519 CCCC"])


def test_no_host_gets_the_key_of_another(cloud, ask):
    cloud.add_tpu("my-tpu", endpoints=["10.0.0.2", "10.0.0.3"], metadata={"ssh-keys": LINE})
    cloud.guest_attributes["my-tpu"] = [{"hostkeys/ssh-ed25519": "AAAA"}]
    tpu = ask("admit", **LOGIN)
    assert [worker["keys"] for worker in tpu["workers"]] == [[], []]
    assert "only 1 of its 2 hosts" in tpu["keyless"]["error"]["message"]
