"""Every pass of oslo-opt, on every form of IR: it works, or it says what it wanted."""

import re
import subprocess

import pytest

from product import PROGRAMS, ROOT

PIPELINE = {
    "segmented": "--oslo-segment=forward-only",
    "step": "--oslo-autodiff",
    "planned": "--oslo-plan=cluster=local:4 pin=tp=2,pp=2",
    "partitioned": "--oslo-partition",
    "split": "--oslo-split",
    "fused": "--oslo-fuse",
    "program": "--oslo-schedule",
    "allocated": "--exec-allocate",
}
FORMS = ["empty", "model", *PIPELINE]
# All other passes take a model.
TAKES = {
    "oslo-import-stablehlo": FORMS,  # It leaves what is not StableHLO.
    "oslo-print-rules": FORMS,
    "oslo-autodiff": ["segmented"],
    "oslo-plan": ["step"],
    "oslo-report": FORMS[FORMS.index("planned") :],
    "oslo-partition": ["planned"],
    "oslo-epilogues": ["partitioned"],
    "oslo-split": ["partitioned"],
    "oslo-fuse": ["split", "fused"],
    "oslo-print-kernels": ["fused", "program", "allocated"],
    "oslo-schedule": ["fused"],
    "exec-join-kernels": ["program"],
    "exec-allocate": ["program", "allocated"],
    "exec-simulate": ["program", "allocated"],
    "exec-check": ["allocated"],
    "exec-measure": ["allocated"],
    "exec-poison": ["program", "allocated"],
    "exec-emit": ["allocated"],
    "oslo-limit-experts": [],  # This model has none.
    "oslo-balance-experts": [],
}
OPTIONS = {
    "oslo-plan": "=cluster=local:1",
    "oslo-compile": "=cluster=local:1 report=report.txt",
    "oslo-report": "=output=report.txt",
    "exec-simulate": "=cluster=local:4",
    "exec-emit": "=output=trainer",
}


def opt(text, *flags):
    done = subprocess.run(
        [PROGRAMS / "oslo-opt", *flags],
        input=text,
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )
    assert done.returncode == ("error: " in done.stderr), (flags, done.stderr[-2000:])
    return done


def list_passes():
    return set(re.findall(r"^\s+--((?:oslo|exec)-[a-z-]+)", opt("", "--help").stdout, re.MULTILINE))


def run_on_each(texts, name):
    """Which of the texts the pass takes. One process serves for all."""
    mark = "// -----\n"
    flag = f"--{name}{OPTIONS.get(name, '')}"
    printed = opt(mark.join(texts), flag, "--split-input-file").stdout
    return ["module" in part for part in printed.split(mark)]


@pytest.fixture(scope="module")
def forms():
    texts = {"empty": "module {}\n", "model": (ROOT / "docs/examples/transformer.mlir").read_text()}
    for before, (form, flag) in zip(FORMS[1:], PIPELINE.items(), strict=False):
        texts[form] = opt(texts[before], flag).stdout
        assert texts[form]
    return texts


def test_each_pass_takes_its_forms_and_refuses_the_others(forms):
    names = list_passes()
    assert names >= set(TAKES)
    taken = {
        name: [f for f, ok in zip(FORMS, run_on_each(forms.values(), name), strict=True) if ok]
        for name in names
    }
    assert taken == {name: TAKES.get(name, ["model"]) for name in names}


def test_a_form_that_is_only_claimed_is_refused(forms):
    """Someone edits `oslo.form` to get past a diagnostic."""
    claims = FORMS[1 : FORMS.index("fused")]
    for claim, flag in zip(claims, [*list(PIPELINE.values())[:5], "--oslo-schedule"], strict=True):
        for form in claims[1:]:
            # Planning again does no harm.
            if form != claim and (form, claim) != ("planned", "step"):
                text = forms[form].replace(f'oslo.form = "{form}"', f'oslo.form = "{claim}"')
                assert opt(text, flag).returncode == 1, (form, claim)


def test_passes_on_a_model_without_a_loss():
    model = (ROOT / "docs/examples/experts.mlir").read_text()
    text = opt(model, "--oslo-add-metrics", "--oslo-drop-training").stdout
    for name in list_passes() - set(TAKES) - {"oslo-compile"}:
        done = opt(text, f"--{name}")
        assert "oslo.model" in done.stdout or done.stderr, name
    assert "has no loss to add to" in opt(text, "--oslo-balance-experts").stderr
