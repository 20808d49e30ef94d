source <(oslo completion bash)
