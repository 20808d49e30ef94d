"""A planned binary checks its own kernels and library calls."""

import pytest

from product import (
    DROPOUT,
    WRONG_USAGE,
    cluster_flags,
    refusal,
    run,
    write_config,
)

ALL_MATCH = "kernels and library calls match their references\n"


def assert_all_match(flags: str) -> None:
    run(f"oslo build model {flags} -o trainer")
    output = run("./trainer self-test").stdout
    assert output.endswith(ALL_MATCH)
    assert output.count("\n") == 1, output


@pytest.mark.parametrize("dtype", ["f32", "bf16"])
@pytest.mark.parametrize("layout", ["1", "4:tp=2,sp=1,pp=2"])
def test_sound_binary(layout: str, dtype: str) -> None:
    write_config("gpt2", **DROPOUT)
    assert_all_match(f"--dtype {dtype} {cluster_flags(layout)}")


def test_large_tensors_are_sampled() -> None:
    write_config("llama", vocab_size=40001)
    assert_all_match(cluster_flags("1"))


def test_takes_no_flags() -> None:
    write_config("gpt2")
    run(f"oslo build model {cluster_flags('1')} -o trainer")
    assert "takes no flags" in refusal("./trainer self-test --steps 1", WRONG_USAGE)
