"""A run of pods that is placed in one step gets what its pods would have got one by one."""

import os
import random

import pytest
from msgspec.structs import replace

from engine.volcano.builders import HIGH, Cluster, conf
from engine.world import amounts, config, gang, node, pods, queue
from pgsched.engine.actions import allocate
from pgsched.engine.framework.hook_filter import HookFilter
from pgsched.engine.framework.session import Session
from pgsched.model.config import DEFAULT_TIERS, PluginConfig
from pgsched.model.constraints import Constraints, HostPort, PodTerm, Requirement, Spread
from pgsched.model.drains import Drain
from pgsched.model.queue_specs import Budget, QueueSettings
from yunikorn import builders as y

SEEDS = int(os.environ.get("RUN_SEEDS", "4"))
TEAMS = "abc"
APART = PodTerm("kubernetes.io/hostname", (Requirement("kind", "In", ("loner",)),), tuple(TEAMS))


def own_policy(rng, fleet):
    def settings(team):
        caps = {"maximum": amounts(cpu=rng.randint(5, 40))}, {"max_apps": rng.randint(2, 12)}
        budget = Budget("day", {"cpu": 400_000}, rng.choice(["wait", "idle"]))
        limit = rng.choice([{}, {}, *caps, {"guaranteed": amounts(cpu=20)}, {"budget": budget}])
        return QueueSettings(f"root.{team}", (team,), rng.choice([1, 1, 5]), rng.choice([0, 0, 1]), **limit)

    def job(name, at):
        fields = {"namespace": rng.choice(TEAMS), "created_at": at, "priority": rng.choice([0, 0, 5])}
        fields["member"] = {"run_time_s": rng.choice([None, None, 30, 3000])}
        if rng.random() < 0.15:
            fields |= {"labels": {"kind": "loner"}, "constraints": Constraints(apart=(APART,))}
        size, cpu = rng.choice([1, 6, 30]), rng.choice([1, 1, 1, 3])
        if rng.random() < 0.25:
            return gang(name, size, cpu, min_member=rng.choice([1, size]), **fields)
        return pods(f"{name}-", size, cpu, app=rng.choice([None, name]), **fields)

    tiers = rng.choice([DEFAULT_TIERS, (*DEFAULT_TIERS, (PluginConfig("binpack", {"binpack.weight": 5}),))])
    return Cluster(*fleet, config=config(queue_settings=tuple(map(settings, TEAMS)), tiers=tiers)), job


def volcano_policy(rng, fleet):
    def job(name, at):
        size, fields = rng.choice([1, 6, 30]), {"created_at": at}
        if rng.random() < 0.3:
            return pods(
                f"{name}-", size, member={"dialect": "volcano", "queue": rng.choice([*TEAMS, "none"])}, **fields
            )
        fields |= {"queue": rng.choice(TEAMS), "priority_class": rng.choice(["", "", HIGH.key])}
        return gang(name, size, rng.choice([1, 1, 3]), min_member=rng.choice([1, 1, size]), **fields)

    queues = [
        queue(team, weight=rng.choice([1, 4]), maximum=rng.choice([{}, amounts(cpu=25)]), deserved=amounts(cpu=20))
        for team in TEAMS
    ]
    plugins = [*rng.choice([["drf"], []]), "predicates", rng.choice(["proportion", "capacity"]), "nodeorder"]
    return Cluster(*fleet, *queues, HIGH, config=conf([*plugins, *rng.choice([["binpack"], []])])), job


def yunikorn_policy(rng, fleet):
    def spec(team):
        limit = rng.choice(
            [
                "", "resources: {max: {vcore: 30}},", "resources: {guaranteed: {vcore: 20}},", "maxapplications: 4,",
                "limits: [{limit: each, users: ['*'], maxresources: {vcore: 9}, maxapplications: 5}],",
            ]
        )  # fmt: skip
        return f"{{name: {team}, {limit} properties: {{application.sort.policy: {rng.choice(['fifo', 'fair'])}}}}}"

    def job(name, at):
        size, fields = rng.choice([1, 6, 30]), {"queue": f"root.{rng.choice(TEAMS)}", "user": rng.choice(["ann", "bo"])}
        if size == 6 and rng.random() < 0.3:
            return y.pods(f"{name}-", size, at=at, gang=[y.task_group("workers", 4)], **fields)
        found = y.pods(f"{name}-", size, rng.choice([1, 1, 3]), at=at, app=rng.choice([None, name]), **fields)
        priority = rng.choice([0, 0, 5])
        return [replace(each, priority=priority) for each in found]

    return y.Site(*fleet, queues=", ".join(map(spec, TEAMS))), job


def many_features(rng, fleet):
    """Pods whose nodes follow from scores alone, among others, on enough nodes for scores to be kept up row by row."""
    zones = [node(f"g{i}", 4, gpus=rng.choice([0, 2]), slots=3, labels={"zone": f"z{i % 3}"}) for i in range(40)]
    kind = (Requirement("kind", "In", ("loner",)),)
    needs = [
        Constraints(ports=(HostPort(80),)),
        Constraints(spreads=(Spread("zone", kind, "default"),)),
        Constraints(preferred_pods=((50, PodTerm("zone", kind, ("default",))),)),
        Constraints(apart=(PodTerm("zone", kind, ("default",)),)),
    ]

    def job(name, at):
        fields = {"created_at": at, "gpus": rng.choice([0, 0, 1]), "labels": rng.choice([{}, {"kind": "loner"}])}
        found = pods(f"{name}-", rng.choice([12, 30]), rng.choice([0.5, 1]), app=rng.choice([None, name]), **fields)
        odd = rng.randrange(len(found))
        found[odd] = replace(found[odd], constraints=rng.choice(needs))
        return [*found, Drain(f"g{rng.randrange(40)}", at + 20, at + 40)] if name == "y0" else found

    return Cluster(*fleet, *zones, config=config()), job


def life(policy, seed):
    """All that the engine did in three waves of jobs, of which the later ones meet a full cluster."""
    rng = random.Random(seed)
    world, job = policy(rng, [node(f"n{i}", rng.choice([4, 8, 16])) for i in range(rng.choice([8, 16]))])
    for wave in "xyz":
        world.put(*(record for i in range(5) for record in job(f"{wave}{i}", world.now - rng.randrange(3))))
        running = sorted(world.wait_for(70).placements())
        world.finish(*rng.sample(running, len(running) // 3))
    world.settle()
    return world.sent, world.history, world.rows


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("policy", [own_policy, volcano_policy, yunikorn_policy, many_features])
def test_rows_history_and_effects_equal_those_of_single_turns(policy, seed, monkeypatch):
    def counted(session, app, step):
        turns.append(app)
        return serve(session, app, step)

    turns, serve = [], Session.serve
    monkeypatch.setattr(Session, "serve", counted)
    monkeypatch.setattr(allocate, "SUCCESSES_BEFORE_A_RUN", 1 + seed % 2)
    in_runs, own_turns = life(policy, seed), len(turns)
    turns.clear()
    monkeypatch.setattr(allocate, "place_run", lambda *_: None)
    monkeypatch.setattr(HookFilter, "leaves_to_scores", lambda *_: False)
    assert life(policy, seed) == in_runs
    assert own_turns < len(turns), "there was no run"
