"""The words for waits."""

import pytest

from pgsched.integrations.wording import reason, sentence
from pgsched.model.waits import CONFIGURED_MAXIMUMS, LACK_OF_ROOM, Cause, Code, Shortage, Wait

CAUSES = (
    Cause("taint", "gpu: yes", 2),
    Cause("insufficient", "cpu", 10),
    Cause("insufficient", "pods", 1),
    Cause("too_warm", "", 3),
)
SENTENCES = {
    "0/12 nodes are available: 1 Too many pods, 10 Insufficient cpu, "
    "2 node(s) had untolerated taint {gpu: yes}, 3 too_warm.": Wait(Code.NO_NODE, nodes=12, causes=CAUSES),
    "no nodes available to schedule pods.": Wait(Code.NO_NODE),
    "The gang lacks room: only 2 of the 3 pods that it needs fit. "
    "For w-2, 0/10 nodes are available: 10 Insufficient cpu.": Wait(
        Code.GANG_NO_ROOM, "w-2", nodes=10, causes=CAUSES[1:2], have=2, need=3
    ),
    "Queue root.a would exceed its maximum: cpu (needs 500m, with 2 of 2 in use), "
    "memory (needs 1Gi, with 0 of 512Mi in use). Queue root.b is not open.": Wait(
        Code.QUEUE_MAXIMUM,
        "root.a",
        shortages=(Shortage("cpu", 500, 2000, 2000), Shortage("memory", 2**30, 0, 2**29)),
        also=(Wait(Code.QUEUE_CLOSED, "root.b"),),
    ),
}


@pytest.mark.parametrize("expected", SENTENCES)
def test_sentences(expected):
    assert sentence(SENTENCES[expected]) == expected


@pytest.mark.parametrize("code", Code)
def test_every_wait_is_worded_and_tells_autoscalers_the_truth(code):
    wait = Wait(code, "the-subject", "the detail")
    assert sentence(wait).endswith(".")
    skipped = CONFIGURED_MAXIMUMS | {Code.BUDGET_SPENT, Code.ON_HOLD, Code.OWNER_KILLED}
    assert (reason(wait) == "SchedulingSkipped") == (code in skipped)
    if code in LACK_OF_ROOM:
        assert reason(wait) == "Unschedulable"
