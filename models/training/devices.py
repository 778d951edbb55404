"""What training needs to know of a GPU: its free memory, and which of its errors last."""

import math
import re

import torch

_CUDA_ERROR = re.compile(r"CUDA (driver )?error|CUBLAS_STATUS|CUDNN_STATUS")
_WANT_OF_MEMORY = re.compile("out of memory|ALLOC_FAILED")


def free_bytes(device: torch.device) -> float:
    """What new tensors may take, within the share of a GPU that this process is allowed.

    A CPU's batches are sized for its cache, and the meta device has no memory.
    """
    if device.type != "cuda":
        return math.inf if device.type == "cpu" else 0
    torch.cuda.empty_cache()
    free, total = torch.cuda.mem_get_info(device)
    allowed = total * torch.cuda.get_per_process_memory_fraction(device.index)
    return max(0, min(free, allowed - torch.cuda.memory_reserved(device)))


def lasts(error: BaseException) -> bool:
    """Whether this error may have spoilt the process's CUDA context, after which every call to it fails."""
    return bool(_CUDA_ERROR.search(str(error))) and not _WANT_OF_MEMORY.search(str(error))
