"""The plant by itself: sizes, slices, numberings, and what the cell gets back."""

import gzip
import threading
from contextlib import ExitStack, contextmanager

import pytest
from ran.scope.rig import IMSI, dial, free_address, listening, process, row, until

from sliceloop.core.carrier import LTE_PRBS
from sliceloop.core.cell import Cell
from sliceloop.core.errors import UserError
from sliceloop.core.radio import Command
from sliceloop.core.slices import EMBB, MMTC, URLLC, Share, Slice
from sliceloop.kpi.schema import Kpi
from sliceloop.ran.scope.controls import decode
from sliceloop.ran.scope.plant import ScopeConfig, ScopePlant, restore
from sliceloop.system.originals import originals, restore_leftovers

UES = "ue_imsi_slice.txt"


class Enb:
    """A base station on a thread, by either route. It counts PRBs as SCOPE's source does."""

    def __init__(self, slices, split=(5, 6, 6), prbs=50, mbps=(0,) * 10):
        self.slices, self.split, self.cell, self.mbps = list(slices), split, Cell(prbs=prbs), mbps
        self.schedulers, self.period, self.controls = (1,) * len(split), 0, []

    def report(self):
        self.period += 1
        prbs, count = self.cell.slice_prbs(self.split), len(self.slices)
        return [
            row(self.period, ue, count, i, prbs[i], 70 + ue, self.mbps[i], self.schedulers[i])
            for ue, i in enumerate(self.slices)
        ]

    def make_folder(self, root):
        self.root = root
        (root / "slicing").mkdir(parents=True)
        (root / "metrics" / "csv").mkdir(parents=True)
        for index, rbgs in enumerate(self.split):
            mask = ("0" * sum(self.split[:index]) + "1" * rbgs).ljust(25, "0") + "\n"
            (root / "slicing" / f"slice_allocation_mask_tenant_{index}.txt").write_text(mask * 10)
        (root / "slicing" / "slice_scheduling_policy.txt").write_text("# slice::policy\n0::1\n1::1")
        (root / "slicing" / UES).write_text(f"{IMSI:015d}::{self.slices[0]}\n")
        return self.texts()

    def texts(self):
        return {path.name: path.read_text() for path in (self.root / "slicing").iterdir()}

    def log(self):
        for ue, line in enumerate(self.report()):
            with (self.root / "metrics" / "csv" / f"{IMSI + ue}_metrics.csv").open("ab") as file:
                file.write(line)

    @contextmanager
    def dialling(self, address):
        done = threading.Event()
        thread = threading.Thread(target=self._converse, args=(address, done))
        thread.start()
        try:
            yield self
        finally:
            done.set()
            thread.join()

    def _converse(self, address, done):
        while not done.wait(0.01):
            try:
                with dial(address) as link:
                    link.setblocking(False)
                    while not done.wait(0.01):
                        link.sendall(b"".join(self.report()))
                        self._obey(link)
            except OSError:
                continue

    def _obey(self, link):
        try:
            messages = link.recv(65536).split(b"END")[:-1]
        except BlockingIOError:
            return
        for control in (decode(message, "paper") for message in messages):
            self.controls.append(control)
            self.split, self.schedulers = control.split, control.schedulers
            for imsi, target in control.moves.items():
                self.slices[imsi - IMSI] = target


def connector(**settings):
    return ScopeConfig(**{"listen": "127.0.0.1:0", "dialect": "paper", "gap_ms": 0} | settings)


def drive(plant, command, done):
    """Repeat a command until an observation satisfies ``done``."""
    for _ in range(500):
        if done(seen := plant.observe()):
            return seen
        plant.apply(command)
    pytest.fail("the command never took effect")


def named(count):
    return Cell(slices=tuple(Slice(name=f"tenant{n}") for n in range(count)))


def test_the_files_get_back_their_masks_schedulers_and_ues(tmp_path):
    enb = Enb([0, 0])
    before = enb.make_folder(tmp_path)
    with ScopePlant(ScopeConfig(files=tmp_path), control=True) as plant:
        enb.log()
        plant.observe()
        plant.apply(Command((3, 5, 9), {IMSI: 1, IMSI + 1: 2}))
        assert enb.texts()[UES] == f"{IMSI:015d}::1\n{IMSI + 1:015d}::2\n"
        assert len(originals()) == 1
        with (tmp_path / "slicing" / UES).open("a") as file:
            file.write("001010000000099::2\n")
    assert enb.texts() == before | {UES: before[UES] + "001010000000099::2\n"}
    assert not originals()


def test_logs_are_followed_from_their_end_and_through_a_restart(tmp_path):
    Enb([0]).make_folder(tmp_path)
    log = tmp_path / "metrics" / "csv" / f"{IMSI}_metrics.csv"
    log.write_bytes(row(0) + row(1)[:20])
    with ScopePlant(ScopeConfig(files=tmp_path)) as plant:
        with log.open("ab") as file:
            file.write(row(1)[20:])
        first = plant.observe()
        log.unlink()
        log.write_bytes(b"Timestamp,num_ues,IMSI,RNTI\n" + row(2))
        assert (first.time % 1, plant.observe().time % 1) == (0.25, 0.5)


def test_a_second_controller_of_the_files_is_refused_but_may_watch(tmp_path):
    Enb([0]).make_folder(root := tmp_path / "config")
    (tmp_path / "link").symlink_to(root)
    second = ScopeConfig(files=tmp_path / "link")
    refused = pytest.raises(UserError, match="another sliceloop controls it")
    with ScopePlant(ScopeConfig(files=root), control=True), ScopePlant(second), refused:
        ScopePlant(second, control=True).__enter__()


def test_the_connector_gives_back_the_split_schedulers_and_ues():
    enb = Enb([0, 1, 2, 2])
    with ExitStack() as station, ScopePlant(connector(), control=True) as plant:
        station.enter_context(enb.dialling(plant.route.address))
        moves = {IMSI: 1, IMSI + 3: 0}
        drive(plant, Command((1, 6, 10), moves), lambda seen: seen.slices.tolist() == [1, 1, 2, 0])
        assert (enb.split, enb.schedulers) == ((1, 6, 10), (0, 1, 2))
    assert (enb.split, enb.schedulers, enb.slices) == ((5, 6, 6), (1, 1, 1), [0, 1, 2, 2])
    assert not originals()


def test_a_split_that_never_showed_whole_is_not_called_restored(caplog):
    enb = Enb([2], (5, 6, 6))
    with ExitStack() as station, ScopePlant(connector(), control=True) as plant:
        station.enter_context(enb.dialling(plant.route.address))
        drive(plant, Command((1, 6, 10)), lambda seen: seen.split == (1, 6, 10))
    assert enb.split[2] == 6
    assert "never showed the whole of the original split" in caplog.text


def test_the_original_is_kept_until_it_reads_back_and_the_next_run_restores_it():
    enb, config = Enb([0, 1, 2]), connector(listen=free_address())
    with ScopePlant(config, control=True) as plant, enb.dialling(config.listen):
        drive(plant, Command((15, 1, 1), {IMSI: 2}), lambda seen: seen.slices[0] == 2)
    assert (enb.split, len(originals())) == ((15, 1, 1), 1)
    with enb.dialling(config.listen), ScopePlant(config, control=True) as plant:
        plant.observe()
    assert (enb.split, enb.slices, originals()) == ((5, 6, 6), [0, 1, 2], [])


@pytest.mark.parametrize("route", ["files", "files, next run", "connector"])
def test_a_hard_kill_is_undone(tmp_path, route):
    enb = Enb([0, 1, 2])
    before = enb.make_folder(root := tmp_path / "config")
    where = ("--listen", "127.0.0.1:0") if route == "connector" else ("--files", root)
    control = ("--control", "--dialect", "paper", "--policy", "15,1,1", "--classifier", "none")
    with ExitStack() as station:
        with process("xapp", "scope", *where, *control, "--out", tmp_path / "run") as child:
            if route == "connector":
                station.enter_context(enb.dialling(listening(child)))
                until(lambda: enb.split == (15, 1, 1))
            else:
                written = root / "slicing/slice_scheduling_policy.txt"
                until(lambda: enb.log() or "2::2" in written.read_text())
        if route == "files, next run":
            station.enter_context(ScopePlant(ScopeConfig(files=root), control=True))
        else:
            assert list(restore_leftovers({"scope": restore}).values()) == ["restored"]
        assert (enb.split, enb.texts(), originals()) == ((5, 6, 6), before, [])


@pytest.mark.parametrize("prbs", LTE_PRBS)
def test_every_size_is_driven_rightly_once_it_is_named(prbs):
    cell = Cell(prbs=prbs)
    first, wanted = cell.apportion([1, 1, 1]), cell.apportion([1, 2, 6])
    enb = Enb([0, 1, 2], first, prbs)
    with ExitStack() as station, ScopePlant(connector(cell=cell), control=True) as plant:
        station.enter_context(enb.dialling(plant.route.address))
        assert plant.observe().split == first
        assert drive(plant, Command(wanted), lambda seen: seen.split == wanted).status == "applied"
    assert enb.split == first


@pytest.mark.parametrize(
    ("real", "split", "slices"),
    [
        (6, (2, 2, 2), [0, 1, 2]),
        (15, (3, 3, 2), [0, 1, 2]),
        (25, (2, 4, 7), [0, 1, 2]),
        (25, (3, 6, 4), [0, 1]),  # 6 and 12 PRBs would fit 50 as well, until a control shows
        (75, (6, 6, 7), [0, 1, 2]),
        (100, (6, 9, 10), [0, 1]),
    ],
)
def test_another_size_is_refused_and_keeps_its_split(real, split, slices):
    enb = Enb(slices, split, real)
    with ExitStack() as station, ScopePlant(connector(), control=True) as plant:
        station.enter_context(enb.dialling(plant.route.address))
        with pytest.raises(UserError, match=rf"do not fit a cell of 50; they fit .*\b{real}\b"):
            drive(plant, Command((3, 5, 9)), lambda seen: False)
    assert enb.split == split


@pytest.mark.parametrize("real", [6, 15, 25, 75, 100])
def test_the_files_of_another_size_are_never_written(tmp_path, real):
    enb = Enb([0], Cell(prbs=real).apportion([3, 3, 2]), real)
    before = enb.make_folder(tmp_path)
    with ScopePlant(ScopeConfig(files=tmp_path), control=True) as plant:
        enb.log()
        with pytest.raises(UserError, match="do not fit a cell of 50"):
            drive(plant, Command((3, 5, 9)), lambda seen: enb.log() or seen.split)
        assert enb.texts() == before


def replayed(folder, cell):
    """Every observation that a recording of the real base station gives."""
    files = folder.glob("metrics/*.gz")
    lines = sorted(
        line for file in files for line in gzip.decompress(file.read_bytes()).splitlines()
    )
    with ScopePlant(connector(cell=cell)) as plant:
        with dial(plant.route.address) as link:
            sender = threading.Thread(
                target=link.sendall, args=[b"".join(x + b"\n" for x in lines if x[:2] == b"17")]
            )
            sender.start()
            seen = [plant.observe()]
            while sender.is_alive():
                plant.route.gather(0.01)
        plant.stop()
        return seen + list(iter(plant.observe, None))


def test_the_real_cell_of_25_prbs_is_not_read_as_one_of_50(data, caplog):
    folder = data / "scope_enb" / "cell25_wrong_prbs"
    assert not any(seen.split for seen in replayed(folder, Cell()))
    assert "do not fit a cell of 50; they fit 25," in caplog.text
    caplog.clear()
    splits = {seen.split for seen in replayed(folder, Cell(prbs=25))} - {None}
    assert len(splits) > 5
    assert {sum(split) for split in splits} == {13}
    assert "do not fit" not in caplog.text


@pytest.mark.parametrize(
    ("name", "ues"), [("reattach_storm", 4), ("idle_release", 2), ("A_stock_scope", 3)]
)
def test_attaching_ues_of_the_real_base_station_are_not_counted_twice(data, caplog, name, ues):
    seen = replayed(data / "scope_enb" / name, Cell())
    assert {ue for one in seen for ue in one.ues.tolist()} == set(range(IMSI, IMSI + ues))
    assert "do not fit" not in caplog.text


def test_a_further_slice_is_refused_until_it_is_named(tmp_path):
    enb = Enb([0, 3], (3, 5, 5, 4))
    enb.make_folder(tmp_path)
    with pytest.raises(UserError, match=r"tenant_3\.txt: the cell has a slice with the id 3"):
        ScopePlant(ScopeConfig(files=tmp_path), control=True).__enter__()
    refused = pytest.raises(UserError, match="a slice with the id 3")
    with ScopePlant(connector(), control=True) as plant, enb.dialling(plant.route.address), refused:
        drive(plant, Command((3, 5, 9)), lambda seen: False)
    assert not enb.controls
    ScopePlant(ScopeConfig(files=tmp_path, cell=named(4)), control=True).__enter__().__exit__()


@pytest.mark.parametrize("count", [1, 2, 10])
def test_shares_drive_any_number_of_slices(count):
    cell = named(count)
    enb, shares = Enb(range(count), cell.start_split), (Share(0.4, 0.4), *[Share()] * (count - 1))
    with ExitStack() as station, ScopePlant(connector(cell=cell), control=True) as plant:
        station.enter_context(enb.dialling(plant.route.address))
        seen = drive(plant, Command(shares=shares), lambda seen: seen.split[0] == 7)
        assert seen.split == enb.split == cell.split_of(shares)
    assert enb.split == cell.start_split


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"cell": named(11)}, "up to 10 slices"),
        ({"numbering": "colo-ran"}, "did you mean 'coloran'"),
        ({"numbering": "embb,mmtc"}, "must name each"),
        ({"numbering": "coloran", "cell": named(3)}, "unknown slice 'embb'"),
        ({"cell": Cell(sharing=True)}, "lend no PRBs"),
    ],
)
def test_what_scope_cannot_do_is_refused(settings, said):
    with pytest.raises(UserError, match=said):
        connector(**settings)


def test_a_cell_numbered_as_colorans_looks_like_the_papers():
    enb = Enb([0, 1, 2], (9, 3, 5))
    with ExitStack() as station, ScopePlant(connector(numbering="coloran"), control=True) as plant:
        station.enter_context(enb.dialling(plant.route.address))
        seen = plant.observe()
        assert seen.cell.is_paper
        assert seen.split == (3, 5, 9)
        assert seen.slices.tolist() == seen.kpis[:, Kpi.SLICE_ID].tolist() == [EMBB, MMTC, URLLC]
        drive(plant, Command((1, 6, 10), {IMSI: URLLC}), lambda seen: seen.slices[0] == URLLC)
        assert (enb.split, enb.schedulers, enb.slices) == ((10, 1, 6), (2, 0, 1), [2, 1, 2])
    assert (enb.split, enb.slices) == ((9, 3, 5), [0, 1, 2])


@pytest.mark.parametrize(
    ("mbps", "numbering", "refused"),
    [
        ((0.7, 0.05, 0.13), None, True),
        ((0.7, 0.05, 0.13), "tractor", False),
        ((0, 1, 4), None, False),
    ],
)
def test_colorans_traffic_is_not_controlled_under_a_guessed_numbering(mbps, numbering, refused):
    enb = Enb([0, 1, 2], mbps=mbps)
    with ExitStack() as stack:
        if refused:
            stack.enter_context(pytest.raises(UserError, match="give --numbering coloran"))
        with ScopePlant(connector(numbering=numbering), control=True) as plant:
            stack.enter_context(enb.dialling(plant.route.address))
            first = plant.observe().time
            drive(plant, Command((3, 5, 9)), lambda seen: seen.time > first + 11)
    assert enb.split == (5, 6, 6)
