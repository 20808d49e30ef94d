"""Plans and trains PyTorch, transformers and Keras 3 models with the Oslo compiler.

    exported = oslo_opt.export(model, (images[:2], labels[:2]), loss=F.cross_entropy)
    print(oslo_opt.plan(exported, cluster="h100:8", batch=256))
    run = oslo_opt.fit(exported, (images, labels), cluster="local:4", batch=32, steps=100)

No framework is imported before a model is exported.
"""

from ._callbacks import Control
from ._commands import build, fit, plan, rehearse, report, sweep
from ._errors import CompilerError, ExportError, OsloError
from ._inference import evaluate, predict
from ._models import export
from ._results import (
    DisagreementError,
    Exported,
    NoPlanFitsError,
    Plan,
    Rehearsal,
    Report,
    Run,
    Sweep,
    Trainer,
)

__all__ = [
    "CompilerError",
    "Control",
    "DisagreementError",
    "ExportError",
    "Exported",
    "NoPlanFitsError",
    "OsloError",
    "Plan",
    "Rehearsal",
    "Report",
    "Run",
    "Sweep",
    "Trainer",
    "build",
    "evaluate",
    "export",
    "fit",
    "plan",
    "predict",
    "rehearse",
    "report",
    "sweep",
]
