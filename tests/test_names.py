"""The front door, and the names that the manual of 0.1.0 shows."""

import pydoc
import subprocess
import sys

import pytest

import sliceloop

RELEASED = """
classify.base.Verdict classify.load.load_classifier classify.predict.predict_log
classify.recipes.stream_recipe cli.common.print_table core.config.Config core.errors.UserError
core.radio.Command core.radio.Observation core.slices.EMBB core.slices.MMTC
core.userplane.CpuObservation cpu.microopt.allocate envs.cpu.CpuEnv envs.prb.PrbTask
experiment.classifier.corpus.Corpus experiment.classifier.corpus.read_recordings
experiment.classifier.training.train experiment.cpu.compare.compare experiment.cpu.live.run_cpu
experiment.cpu.microopt.fit_microopt experiment.cpu.paper.run_paper
experiment.cpu.testbed.run_testbed experiment.cpu.train.train_ppo experiment.cpu.video.play_video
experiment.doctor.examine experiment.executor.Executor experiment.fidelity.agreement
experiment.fidelity.check_twin experiment.gnb.run_gnb experiment.prb.compare.Comparison
experiment.prb.compare.compare experiment.prb.dataset.read_transitions
experiment.prb.improve.Rounds experiment.prb.improve.improve experiment.prb.live.LiveTrials
experiment.prb.live.ScopeTestbed experiment.prb.train.export_transitions experiment.prb.train.train
experiment.scenario.live.run_on_testbed experiment.scenario.schema.read_scenario
experiment.scenario.simulated.run_simulated experiment.simulate.Simulation
experiment.simulate.simulate hosts.lease.restore_all kpi.read.read_log kpi.replay.LogPlant
kpi.schema.Kpi loop.controller.SliceController loop.cpu_setup.describe_setup
loop.export.export_run loop.kpm_bridge.KpmBridge loop.live.base.LiveConfig loop.live.base.LivePlant
loop.live.run.LiveRun loop.live.run.Stack loop.runner.run_loop prb.goals.Goals prb.load.load_policy
ran.e2.endpoint.E2Endpoint ran.ipsec.Tunnel ran.ipsec.check_tunnel ran.ocudu.plant.OcuduPlant
ran.ratios.FREE ran.scope.plant.ScopeConfig ran.scope.plant.ScopePlant ran.scope.station
report.dashboard.serving report.demo.run_demo report.prb_tables.overall
report.reproduce.Reproduction report.reproduce.reproduce report.rerun.rerun
report.runs.write_report traffic.models.Application traffic.read.read_trace
traffic.replay.ends.Replay traffic.replay.wire traffic.trace.Trace twin.cell.Twin
twin.cell.TwinConfig twin.cell.Ue twin.interference twin.workload.Workload
"""


def test_every_released_name_is_there():
    assert [name for name in RELEASED.split() if pydoc.locate(f"sliceloop.{name}") is None] == []


@pytest.mark.parametrize("name", sliceloop.__all__)
def test_each_name_of_the_front_door_is_documented(name):
    assert getattr(sliceloop, name).__doc__


def test_a_run_and_a_comparison_leave_the_process_as_it_was(tmp_path):
    (tmp_path / "beside.py").write_text("def even(observation, now): return 5, 6, 6\n")
    (tmp_path / "s.toml").write_text(
        'seconds = 2\ncontrollers.policy = "beside:even"\n[[cells]]\nusers = [1, 1, 1]\n'
    )
    code = f"""
import gc, logging, os, signal, sys
import numba, polars, scipy.special
def state():
    return (list(sys.path), sys.getswitchinterval(), gc.get_freeze_count(), dict(os.environ),
            logging.getLogger("sliceloop").level, signal.getsignal(signal.SIGTERM), os.getcwd(),
            [type(finder).__module__ for finder in sys.meta_path if "sliceloop" in repr(finder)])
before = state()
import sliceloop as sl
sl.run({str(tmp_path / "s.toml")!r})
sl.compare({str(tmp_path / "s.toml")!r}, trials=1)
assert state() == before, [pair for pair in zip(before, state()) if pair[0] != pair[1]]
"""
    subprocess.run([sys.executable, "-c", code], check=True)
