"""One job across nodes: the job and team of each workload, and the jobs that only hold a GPU."""

import pytest

from exporter.model.workloads import Job, Slot, Workload
from exporter.simulator.node import made_up_uuid
from exporter.workloads import pod_jobs
from exporter.workloads.jobs import JobBook
from exporter.workloads.listed_jobs import ListedJobs
from tests.api_server import Collection
from tests.harness import replace_file, wait_for
from tests.json_server import JsonServer
from tests.kubelet import pod
from tests.procfs import FakeProcfs
from tests.test_nomad import ALLOCATIONS, CLIENT, SELF, allocation

JOB, INFO = "nvml_workload_job_info", "nvml_workload_info"
SECONDS, MEMORY = "nvml_workload_gpu_seconds_total", "nvml_workload_memory_used_bytes"
GPU0, GPU1 = made_up_uuid("00000000:1A:00.0"), made_up_uuid("00000000:1B:00.0")

JOBSET = {"jobset.sigs.k8s.io/jobset-name": "big"}
LWS = {"leaderworkerset.sigs.k8s.io/name": "llm", "leaderworkerset.sigs.k8s.io/group-index": "0"}
KUBEFLOW, RAY = {"training.kubeflow.org/job-name": "bert"}, {"ray.io/cluster": "tune-x7k2p"}
RAY_JOB = {"ray.io/originated-from-crd": "RayJob", "ray.io/originated-from-cr-name": "tune"}
KUEUE, GROUP = {"kueue.x-k8s.io/pod-group-name": "gang"}, "scheduling.k8s.io/group-name"
HASH = {"pod-template-hash": "6f7d9c"}


def described(owner=None, labels=None, annotations=None, **spec):
    kind, _, name = (owner or "").partition("/")
    owners = [{"kind": "ConfigMap", "name": "not-its-controller"}]
    owners += [{"kind": kind, "name": name, "controller": True}] if owner else []
    metadata = {"labels": labels, "annotations": annotations, "ownerReferences": owners}
    return {"metadata": {"name": "p", **metadata}, "spec": spec}


@pytest.mark.parametrize(
    ("expected", "found"),
    [
        ("JobSet/big", described("Job/big-workers-0", JOBSET | KUEUE)),
        ("LeaderWorkerSet/llm-0", described("StatefulSet/llm", LWS | KUEUE)),
        ("PyTorchJob/bert", described("PyTorchJob/bert", KUBEFLOW, {GROUP: "bert"})),
        ("MPIJob/bert", described("MPIJob/bert", KUBEFLOW)),
        ("MPIJob/bert", described("Job/bert-launcher", KUBEFLOW)),
        ("RayJob/tune", described("RayCluster/tune-x7k2p", RAY | RAY_JOB)),
        ("RayCluster/tune-x7k2p", described("RayCluster/tune-x7k2p", RAY, {GROUP: "ray-pg"})),
        ("Job/vc", described("Job/vc", {"volcano.sh/job-name": "vc"}, {GROUP: "vc-1b2c"})),
        ("PodGroup/mine", described(None, None, {GROUP: "mine"})),
        ("PodGroup/gang", described(None, KUEUE)),
        ("PodGroup/gang", described(None, None, KUEUE)),
        ("PodGroup/native", described(schedulingGroup={"podGroupName": "native"})),
        ("Workload/older", described(workloadRef={"name": "older", "podGroup": "workers"})),
        ("Job/nightly-29012345", described("Job/nightly-29012345")),
        ("Deployment/a-b", described("ReplicaSet/a-b-6f7d9c", HASH, {GROUP: "podgroup-1b2c"})),
        ("ReplicaSet/a-b", described("ReplicaSet/a-b", HASH)),
        ("ReplicaSet/a-", described("ReplicaSet/a-")),
        ("StatefulSet/db", described("StatefulSet/db", dict.fromkeys(JOBSET, ""))),
        ("Pod/p", described("Node/node-a")),
        ("Pod/p", {"metadata": {"name": "p"}}),
        ("PodGroup/{owner}", described(None, None, {GROUP: "{owner}"})),
        (f"PodGroup/{'x' * 253}", described(None, None, {GROUP: "x" * 100_000})),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_pod_belongs_to_its_outermost_job(expected, found):
    job = pod_jobs.job_of(found, "team")
    assert (f"{job.job_kind}/{job.job_name}", job.team) == (expected, "")


def jobs(page):
    wanted = ("gpu", "workload", "job_kind", "job_name", "team")
    return sorted(tuple(labels.get(name, "") for name in wanted) for labels, _ in page.select(JOB))


def test_a_pods_job_is_awaited_and_then_never_changes(start, node, kubelet, api):
    def put(name, labels):
        listed.put(name, {"namespace": "ml", "uid": f"u-{name}", "labels": labels})

    api.collections["/api/v1/pods"] = listed = Collection("spec.nodeName=node-a")
    kubelet.pods = [pod("train", GPU0)]
    kubelet.start()
    flags = ("--simulate", node, "-k", "--pod-resources-kubelet-socket", kubelet.path)
    more = ("--team-label=example.com/team", "--kubernetes-virtual-gpus", "--owner-hold=1s")
    exporter = start(*flags, *more, env=api.environment)
    assert jobs(exporter.until(lambda page: page.select(SECONDS))) == []

    train = ("0", "train", "JobSet", "big", 'r"ed')
    put("train", JOBSET | {"example.com/team": 'r"ed'})
    page = exporter.until(jobs)
    assert jobs(page) == [train]
    [(counter, _)], [(joined, _)] = page.select(SECONDS), page.select(JOB)
    assert joined == counter | {"job_kind": "JobSet", "job_name": "big", "team": 'r"ed'}
    page = exporter.until(lambda page: page.select("DCGM_FI_DEV_FB_USED", pod="train"))
    assert "pod_uid" not in page.text
    assert "example_com_team" not in page.text

    def unchanged(page):
        return [each for each in jobs(page) if each[1] == "train"] == [train]

    put("train", {"example.com/team": "blue"})
    put("bare", {})
    kubelet.pods = [pod("train", GPU0), pod("bare", GPU1)]
    both = [train, ("1", "bare", "Pod", "bare", "")]
    exporter.until(lambda page: jobs(page) == both, always=unchanged)
    listed.delete("train")
    kubelet.pods = [pod("bare", GPU1)]
    exporter.until(lambda page: not page.select(INFO, pod="train"), always=unchanged)
    wait_for(lambda: listed.watches)
    api.down = True
    api.drop_watches()
    exporter.await_line("kubernetes_api is down")
    exporter.readings(3, always=lambda page: jobs(page) == both)


def test_a_silent_directory_is_given_up_on_and_a_name_that_returns_is_asked_about_again():
    class Directory(dict):
        job_of = dict.get

        def may_learn_of(self, workload):
            return workload.scheduler == "kubernetes"

    train, unit = Workload.of_pod("ml", "train", "main"), Workload("systemd", "a.service")
    book = JobBook([directory := Directory()])
    assert book.update({train, unit}, {train, unit}, 0) == {unit: Job("a.service", "systemd")}
    assert book.update({train}, {train}, 10) == {train: Job("train", "Pod")}
    directory[train] = first = Job("first", "JobSet")
    assert book.update({train}, {train}, 11) == {train: first}
    directory[train] = second = Job("second", "JobSet")
    assert book.update(set(), {train}, 12) == {train: first}
    assert book.update({train}, {train}, 13) == {train: second}
    assert book.update(set(), set(), 14) == {}


def test_a_nomad_jobs_team_is_in_its_meta(start, node, tmp_path):
    running = [
        allocation("sweep/dispatch-17-ab", GPU0, Job={"Meta": {"team": "red"}}),
        allocation("plain", GPU1, Job={"Meta": None}),
    ]
    with JsonServer({SELF: CLIENT, ALLOCATIONS: running}) as agent:
        flags = ("--nomad-address", agent.url, "--procfs", FakeProcfs(tmp_path / "proc"))
        exporter = start("--simulate", node, "--team-label=team", *flags)
        assert jobs(exporter.until(lambda page: len(jobs(page)) == 2)) == [
            ("0", "sweep/dispatch-17-ab", "nomad", "sweep/dispatch-17-ab", "red"),
            ("1", "plain", "nomad", "plain", ""),
        ]


def test_a_listed_job_is_one_holder_before_during_and_after_its_processes(start, node, tmp_path):
    (files := tmp_path / "jobs").mkdir()
    procfs, job = FakeProcfs(tmp_path / "proc"), "0::/system.slice/slurmstepd.scope/job_{}/step_0"
    env = {"SLURM_JOB_ID": 70, "SLURM_JOB_ACCOUNT": "physics"}
    env |= {"SLURM_JOB_ID_HET_GROUP_0": 70, "SLURM_HET_SIZE": 2}
    procfs.add(10, f"{job.format(71)}/slurm")
    procfs.add(11, f"{job.format(71)}/user/task_0", env=env, uid=54321)
    procfs.add(12, "0::/system.slice/pbs.service")
    procfs.add(13, f"{job.format(72)}/user/task_0", env=env | {"SLURM_JOB_ID": 72})
    replace_file(files / "0", "71\n")
    replace_file(files / "1", "9.pbs\n")
    replace_file(files / "5", "on-no-gpu\n")
    for gpu in (0, 1):
        node.change_gpu(gpu, load=0.0, processes=[])
    flags = ("--workloads", "--procfs", procfs, "--hpc-job-mapping-dir", files)
    exporter = start("--simulate", node, *flags)

    expected = [("0", "71", "slurm", "70", "physics"), ("1", "9.pbs", "hpc", "9.pbs", "")]
    idle = "nvml_workload_idle_seconds_total"
    page = exporter.until(lambda page: sum(value > 0 for _, value in page.select(idle)) == 2)
    assert jobs(page) == expected
    assert page.select(INFO, gpu=0, scheduler="slurm", user="54321")

    def unchanged(page):
        return jobs(page) == expected and len(page.select(INFO)) == 2

    for mib in (500, 0):
        for gpu, pid in enumerate((11, 12)):
            node.change_gpu(gpu, processes=[{"pid": pid, "memory_mib": mib}] if mib else [])
        used = {0: mib << 20, 1: mib << 20}
        exporter.until(lambda page, used=used: page.by_gpu(MEMORY) == used, always=unchanged)

    # The file has another name for this one, which only inherited a heterogeneous job's variables.
    node.change_gpu(1, processes=[{"pid": 13, "memory_mib": 5}])
    page = exporter.until(lambda page: page.select(INFO, workload="72"))
    assert len(page.select(INFO, gpu=1)) == 1
    assert ("1", "72", "slurm", "72", "physics") in jobs(page)


def test_a_listed_number_that_no_process_explains_holds_its_gpu_after_a_wait():
    files = {Slot(0): ("7",)}
    listed, of_slurm = ListedJobs(lambda: files, lambda _: ()), Workload("slurm", "7", user="ann")
    assert listed.holders({}, 0) == {Slot(0): []}
    assert listed.holders({}, 10) == {Slot(0): [Workload("hpc", "7")]}
    assert listed.holders({Slot(0): {of_slurm}}, 11) == {Slot(0): [of_slurm]}
    assert listed.holders({}, 12) == {Slot(0): [of_slurm]}


def test_where_slurmd_runs_a_listed_number_with_no_process_is_slurms(start, node, tmp_path):
    (files := tmp_path / "jobs").mkdir()
    procfs = FakeProcfs(tmp_path / "proc")
    procfs.add(10, "0::/system.slice/slurmd.service")
    replace_file(files / "0", "777\n")
    flags = ("--workloads", "--procfs", procfs, "--hpc-job-mapping-dir", files)
    page = start("--simulate", node, *flags).until(jobs)
    assert jobs(page) == [("0", "777", "slurm", "777", "")]


@pytest.mark.parametrize("scheduler", ["container", "systemd"])
def test_a_container_or_a_unit_is_a_job_of_its_host_alone(start, node, scheduler):
    owner = {"scheduler": scheduler, "workload": "trainer"}
    node.change_gpu(0, processes=[{"pid": 7, "memory_mib": 5, "owner": owner}])
    page = start("--simulate", node, "--workloads", env={"NODE_NAME": "a"}).until(jobs)
    assert jobs(page) == [("0", "trainer", scheduler, "trainer@a", "")]
