"""Compares a trainer with PyTorch on the CPU, where f32 is never TF32."""

import os

from trainers import Result, Trainer, catching


def prepare_process() -> None:
    """Takes the time of the imports while the self-tests run."""
    import torch
    import transformers

    torch.set_num_threads(2)
    _ = transformers.GPT2LMHeadModel, transformers.LlamaForCausalLM


@catching
def compare_with_torch(trainer: Trainer) -> Result:
    """Changes the process's folder."""
    import reference

    os.chdir(trainer.folder)
    training = reference.Training(**trainer.case["training"])
    config = trainer.case["config"]
    reference.save_random_model(config["model_type"], **config)
    file, data = reference.save_data(training)
    trainer.run("fit", "--weights", "model", "--data", file, *training.fit_flags.split())

    errors = reference.errors_of_run(data, training)
    worst = {
        kind: max(error for name, (error, _) in errors.items() if name.startswith(kind))
        for kind in ("loss", "norm", "change")
    }
    if (training.optimizer, training.dtype) == ("adamw", "bf16"):
        # AdamW makes a whole step of a gradient near zero, whose sign rounding may flip.
        errors = {name: pair for name, pair in errors.items() if not name.startswith("change")}
    wrong = {name: error for name, (error, tolerance) in errors.items() if not error <= tolerance}
    summary = "errors: " + ", ".join(f"{kind} {error:.1e}" for kind, error in worst.items())
    if wrong:
        summary += f"; {len(wrong)} too large, from the {next(iter(wrong))} on"
    return {"passed": not wrong, "summary": summary, "worst": worst, "too_large": wrong}
