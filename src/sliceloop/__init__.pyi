from .classify.base import Verdict as Verdict
from .classify.predict import predict_log as predict_log
from .core.cell import Cell as Cell
from .core.errors import UserError as UserError
from .core.radio import Command as Command
from .core.radio import Observation as Observation
from .core.slices import Sla as Sla
from .core.slices import Slice as Slice
from .core.userplane import CpuObservation as CpuObservation
from .experiment.compare import Results as Results
from .experiment.compare import compare as compare
from .experiment.executor import Executor as Executor
from .experiment.prb.improve import Rounds as Rounds
from .experiment.prb.improve import improve as improve
from .experiment.run import run as run
from .experiment.scenario.nr import E2 as E2
from .experiment.scenario.nr import Ocudu as Ocudu
from .experiment.scenario.schema import Controllers as Controllers
from .experiment.scenario.schema import Scenario as Scenario
from .experiment.scenario.scope import Scope as Scope
from .hosts.host import Host as Host
from .kpi.read import read_log as read_log
from .kpi.schema import Kpi as Kpi
from .loop.folder import Run as Run
from .report.rerun import rerun as rerun
from .traffic.read import read_trace as read_trace

__version__: str
