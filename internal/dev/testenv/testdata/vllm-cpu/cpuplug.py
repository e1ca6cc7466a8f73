"""Runs conda-forge's CUDA build of vLLM on a CPU.

The other modules in this folder stand in for imports that conda-forge lacks.
"""
import tempfile


def platform():
    return "vllm.platforms.cpu.CpuPlatform"


def patch():
    """Only the server needs this."""
    import torch

    # The build has no CPU kernels. The weights are random, so attention may be the identity.
    torch.ops._C.silu_and_mul = None
    from vllm.v1.attention.backends.cpu_attn import TorchSDPABackendImpl

    TorchSDPABackendImpl.forward = lambda self, layer, query, *args, **kwargs: query

    # torch.distributed's TCP store listens on every interface, whatever address it is given.
    from vllm.executor import uniproc_executor

    uniproc_executor.get_distributed_init_method = lambda ip, port: f"file://{tempfile.mkdtemp()}/store"
