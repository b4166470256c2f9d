"""Displacement, where a rank's host is a pod and several jobs may wait in the cluster."""

from harness import FOREVER


def test_pods_of_one_node_give_way_together_and_do_not_take_it_back(q, gke, namespace):
    namespace.configure(min_run=0, max_unplaced=4)
    script = "trap 'sleep 2; exit' TERM; echo up; sleep 100000 & wait"
    holder = gke.submit("--gpus=2", *FOREVER)
    q.await_state(holder, "running")
    quick = gke.submit("--gpus=1", "--preemptible", *FOREVER)
    slow = gke.submit("--gpus=1", "--preemptible", "--shell", script)
    q.await_state(quick, "running")
    q.await_log(slow, "up")
    urgent = gke.submit("--gpus=2", "--priority=1", "true")
    q("wait", urgent)
    q.await_state(quick, "running")
    assert len(q.show(quick)["attempts"]) == 2
