"""chipq du: what each job takes of the disk, and the commands that free it."""

import re

from api import call

MIB = 2**20


def save(mib):
    return f"head -c {mib}M /dev/urandom > $CHIPQ_JOB_DIR/model"


def sizes(q, kind):
    return [(row["id"], round(row[kind] / MIB)) for row in q.json("du")]


def test_the_largest_come_first_and_the_commands_that_it_offers_free_them(q):
    for script in (save(1), "head -c 3M /dev/zero", save(2)):
        q("submit", "--shell", script)
    q("wait", "--all")
    q("rm", 3)
    assert sizes(q, "total") == [(2, 3), (3, 2), (1, 1)]
    totals = call(q.home, "GET", "/v1/space")[1]["totals"]
    assert (totals["results"] // MIB, totals["logs"] // MIB) == (3, 3)
    assert totals.pop("total") == sum(totals.values())
    for command in re.findall("`chipq (.*?)`", q("du").stderr):
        q(*command.split())
    assert sizes(q, "total") == [(1, 1)]


def test_no_link_is_followed_and_a_file_with_two_names_counts_once(q):
    q.write({"data/set": "x" * 4 * MIB})
    links = f"cd $CHIPQ_JOB_DIR; ln model best; ln -s {q.dir}/data {q.dir}/data/set ."
    q("run", "--shell", f"{save(1)}; {links}")
    assert sizes(q, "results") == [(1, 1)]


def test_code_that_jobs_share_counts_once_and_goes_with_the_last(q):
    q.write({"p/code": "x" * 2 * MIB})
    for _ in range(2):
        q.submit("--hold", "--working-dir=p", "true")
    assert sizes(q, "code") == [(2, 2)]
    q("rm", 2)
    assert sizes(q, "code") == [(1, 2)]
    q("rm", 1)
    assert q.json("du") == []


def test_a_long_list_is_cut_and_its_total_is_not(q):
    for _ in range(22):
        q.submit("echo")
    q("wait", "--all")
    cut, whole = q("du"), q("du", "--all")
    assert (len(cut.stdout.splitlines()), len(whole.stdout.splitlines())) == (22, 24)
    assert cut.stdout.splitlines()[-1].split()[2:5] == whole.stdout.splitlines()[-1].split()[2:5]
    assert "2 more with --all" in cut.stderr


def test_on_a_shared_queue_each_user_sees_their_own_logs(lab):
    lab.first("run", "head", "-c", "2M", "/dev/zero")
    lab.second("run", "--shell", f"head -c 1M /dev/zero; {save(3)}")
    assert (sizes(lab.first, "logs"), sizes(lab.second, "total")) == ([(1, 2)], [(2, 4)])
    assert lab.admin.json("du") == []
