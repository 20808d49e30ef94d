"""Compares a trainer with PyTorch on the CPU, where f32 is never TF32."""

import os
from dataclasses import replace

import numpy as np

from trainers import Result, Trainer, catching, seconds_until

Errors = dict[str, tuple[float, float]]
"""Each has its tolerance beside it."""


def prepare_process() -> None:
    """Takes the time of the imports while the self-tests run."""
    import torch
    import transformers

    torch.set_num_threads(2)
    _ = transformers.GPT2LMHeadModel, transformers.LlamaForCausalLM


def errors_of_layer(trainer: Trainer) -> Errors:
    import attention_layer

    layer = attention_layer.Layer(**trainer.case["layer"])
    attention_layer.save_inputs(layer)
    trainer.run("fit", "--overwrite", *attention_layer.FIT_FLAGS.split())
    return attention_layer.errors_of_step(layer)


def errors_of_training(trainer: Trainer) -> Errors:
    import product
    import reference

    training = reference.Training(**trainer.case["training"])
    config = trainer.case["config"]
    product.TINY.setdefault(config["model_type"], config)
    reference.save_random_model(config["model_type"], **config)
    copies = training.batch if trainer.case["repeats_one_row"] else 1
    training = replace(training, batch=training.batch // copies, rows=training.rows // copies)
    file, data = reference.save_data(training)
    if copies > 1:
        np.save(file, np.load(file).repeat(copies, axis=0))
    flags = ["--weights", "model", "--data", file, "--overwrite", *training.fit_flags.split()]
    trainer.run("fit", *flags)
    return reference.errors_of_run(data, training)


def errors_of_export(trainer: Trainer) -> Errors:
    import torch
    from safetensors.torch import load_file, save_file, save_model
    from torch_models import make_model

    import reference

    training = reference.Training(**trainer.case["training"])
    torch.manual_seed(0)
    model = make_model(trainer.workload)
    data = {name: torch.from_numpy(array) for name, array in trainer.workload.data().items()}
    save_file(data, "data.safetensors")
    save_model(model, "start.safetensors")
    flags = ["--weights", "start.safetensors", "--data", "data.safetensors", "--overwrite"]
    trainer.run("fit", *flags, *training.fit_flags.split())

    errors = reference.errors_of_steps(reference.train_with_torch(model, data, training), training)
    before, after = load_file("start.safetensors"), load_file("run/model.safetensors")
    # As one vector, since a bias before a norm has no gradient but rounding noise.
    names = [name for name, _ in model.named_parameters(remove_duplicate=False) if name in before]
    start, got, wanted = (
        torch.cat([weights[name].flatten() for name in names])
        for weights in (before, after, model.state_dict())
    )
    error = float((got - wanted).norm() / (wanted - start).norm())
    return errors | {"change of the weights": (error, reference.TOLERANCES[training.dtype][2])}


@catching
def compare_with_torch(trainer: Trainer) -> Result:
    """Changes the process's folder."""
    seconds_until(trainer.deadline)
    os.chdir(trainer.folder)
    if trainer.case["layer"]:
        errors = errors_of_layer(trainer)
    else:
        errors = (errors_of_export if trainer.workload.is_exported else errors_of_training)(trainer)
    worst: dict[str, float] = {}
    for name, (error, _) in errors.items():
        kind = name.split()[0]
        worst[kind] = float(np.maximum(worst.get(kind, 0), error))
    wrong = {name: error for name, (error, tolerance) in errors.items() if not error <= tolerance}
    summary = "errors: " + ", ".join(f"{kind} {error:.1e}" for kind, error in worst.items())
    if wrong:
        summary += f"; {len(wrong)} too large, from the {next(iter(wrong))} on"
    return {"passed": not wrong, "summary": summary, "worst": worst, "too_large": wrong}
