"""Neural architecture search on Ray.

The public names are imported on first use, so importing this package loads neither torch nor Ray.
"""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from archwright.core.system import require_supported_platform

if TYPE_CHECKING:
    from archwright.api.check import check_job as check
    from archwright.api.control import delete_job as delete
    from archwright.api.control import scale_job as scale
    from archwright.api.control import stop_job as stop
    from archwright.api.export import export_model as export
    from archwright.api.init import init_job_file as init
    from archwright.api.queries import get_status as status
    from archwright.api.queries import list_jobs
    from archwright.api.queries import read_logs as logs
    from archwright.api.report import write_report as report
    from archwright.api.results import Result
    from archwright.api.results import get_result as result
    from archwright.api.results import list_trials as trials
    from archwright.api.retrain import retrain_finalists as train
    from archwright.api.run import resume_job as resume
    from archwright.api.run import run_job as run
    from archwright.api.submit import submit_job as submit
    from archwright.controller.searcher import Searcher
    from archwright.core.errors import ArchwrightError, InputError, JobFailed

__version__ = "0.1.0"
__all__ = [
    "ArchwrightError",
    "InputError",
    "JobFailed",
    "Result",
    "Searcher",
    "check",
    "delete",
    "export",
    "init",
    "list_jobs",
    "logs",
    "report",
    "result",
    "resume",
    "run",
    "scale",
    "status",
    "stop",
    "submit",
    "train",
    "trials",
]

# The public functions have the names of the CLI commands.
_LAZY_IMPORTS = {
    "ArchwrightError": "archwright.core.errors:ArchwrightError",
    "InputError": "archwright.core.errors:InputError",
    "JobFailed": "archwright.core.errors:JobFailed",
    "Result": "archwright.api.results:Result",
    "Searcher": "archwright.controller.searcher:Searcher",
    "check": "archwright.api.check:check_job",
    "delete": "archwright.api.control:delete_job",
    "export": "archwright.api.export:export_model",
    "init": "archwright.api.init:init_job_file",
    "list_jobs": "archwright.api.queries:list_jobs",
    "logs": "archwright.api.queries:read_logs",
    "report": "archwright.api.report:write_report",
    "result": "archwright.api.results:get_result",
    "resume": "archwright.api.run:resume_job",
    "run": "archwright.api.run:run_job",
    "scale": "archwright.api.control:scale_job",
    "status": "archwright.api.queries:get_status",
    "stop": "archwright.api.control:stop_job",
    "submit": "archwright.api.submit:submit_job",
    "train": "archwright.api.retrain:retrain_finalists",
    "trials": "archwright.api.results:list_trials",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY_IMPORTS:
        raise AttributeError(f"module 'archwright' has no attribute {name!r}")
    reference = _LAZY_IMPORTS[name]
    if reference.startswith("archwright.api."):
        require_supported_platform()
    return resolve_name(reference)


def __dir__() -> list[str]:
    return __all__
