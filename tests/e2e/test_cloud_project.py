"""The project that is looked in, and the one that pays, are those of google-auth."""

import json
import subprocess

import pytest
from harness import ENVIRONMENTS
from rigs.cloud import stand_in

ASK_GOOGLE_AUTH = """import google.auth, json
credentials, project = google.auth.default()
print(json.dumps([project, credentials.quota_project_id]))"""
# All that google-auth asks of gcloud is its project.
GCLOUD = '#!/bin/sh\necho "$CLOUDSDK_CORE_PROJECT"\n'
SAVED = ".config/gcloud/application_default_credentials.json"
PROJECT, OLD, QUOTA = "GOOGLE_CLOUD_PROJECT", "GCLOUD_PROJECT", "GOOGLE_CLOUD_QUOTA_PROJECT"
CASES = {
    "vm": (None, {}, ["lab-project", None]),
    "vm, variables": (None, {PROJECT: "given", OLD: "old", QUOTA: "payer"}, ["given", "payer"]),
    "older name": (None, {OLD: "old"}, ["old", None]),
    "empty": (None, {PROJECT: "", OLD: "old", QUOTA: ""}, ["lab-project", None]),
    "key": ("key", {}, ["keys", None]),
    "key, variables": ("key", {PROJECT: "given", QUOTA: "payer"}, ["given", "payer"]),
    "saved key": ("saved key", {}, ["keys", None]),
    "login": ("login", {}, ["gclouds", "logins"]),
    "login, variables": ("login", {PROJECT: "given", QUOTA: "payer"}, ["given", "payer"]),
}


def arrange(q, cloud, source, env):
    q.env |= env | ({"CLOUDSDK_CORE_PROJECT": "gclouds"} if source else {})
    if source == "login":
        login = cloud.login() | {"quota_project_id": "logins", "project_id": "unread"}
        q.write({SAVED: json.dumps(login)})
    elif source:
        path = SAVED if source == "saved key" else "key.json"
        q.write({path: json.dumps(cloud.make_key() | {"project_id": "keys"})})
    if source == "key":
        q.env["GOOGLE_APPLICATION_CREDENTIALS"] = str(q.dir / "key.json")


def used(cloud, ask, **options):
    ask.run("resolve", name="pod", **options)
    request = cloud.asked("api", "nodes/pod")[-1]
    return [request.path.split("/")[3], request.headers["X-Goog-User-Project"]]


@pytest.mark.parametrize("case", CASES)
def test_the_order(q, cloud, ask, case):
    source, env, wanted = CASES[case]
    arrange(q, cloud, source, env)
    assert used(cloud, ask) == wanted
    assert used(cloud, ask, project="flag") == ["flag", wanted[1]]


@pytest.mark.frameworks
@pytest.mark.parametrize("case", CASES)
def test_google_auth_agrees(q, island, cloud, ask, case):
    python = ENVIRONMENTS / "tensorflow/bin/python"
    if not python.exists():
        pytest.skip("needs tensorflow from conda-forge; scripts/test installs it with micromamba")
    arrange(q, cloud, *CASES[case][:2])
    q.write({"gcloud/gcloud": GCLOUD})
    theirs = subprocess.check_output([python, "-c", ASK_GOOGLE_AUTH], env=q.env)
    assert used(cloud, ask) == json.loads(theirs)


def test_a_job_is_for_the_tpu_in_its_submitters_project(q, cloud):
    cloud.add_tpu("pod")
    q("server", "start")
    q.env |= {"CLOUDSDK_CORE_PROJECT": "other", PROJECT: cloud.project, QUOTA: "payer"}
    q("run", "--tpu-name=pod", "true")
    assert {r.headers["X-Goog-User-Project"] for r in cloud.asked("api")} == {"payer"}


def test_a_wrong_one_is_traced_to_where_it_was_set(q, cloud, ask):
    arrange(q, cloud, "key", {})
    assert "keys (from the project_id of" in ask.fails("forbidden", "resolve", name="pod")[0]
    q.env[PROJECT] = "other"
    assert f"other (from {PROJECT})" in ask.fails("forbidden", "resolve", name="pod")[0]
    q.env |= {PROJECT: cloud.project, QUOTA: "payer"}
    cloud.inject(
        stand_in.error(403, "Caller lacks permission.", "USER_PROJECT_DENIED"), path="nodes"
    )
    message, remedy = ask.fails("forbidden", "resolve", name="pod")
    assert "quota project payer" in message and QUOTA in remedy
    q.env[QUOTA] = "payer\r\nX-Other: 1"
    assert f"correct {QUOTA}" in ask.fails("invalid", "resolve", name="pod")[1]
