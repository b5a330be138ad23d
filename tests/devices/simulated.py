"""A simulated accelerator that computes on the CPU and keeps CUDA's or MPS's rules.

Its tensors have the device `second:0` and hold a CPU tensor, so results are real. An operation
fails where it would on the real device: on a CPU operand (other than a 0-dim one or an index), on
`.numpy()`, or on a generator of the other device. Under MPS's rules, so do float64 and sparse
tensors, the operations that MPS lacks in the oldest torch that mldr allows, and use from a second
thread. Products are rounded as TF32 rounds them, when torch's matmul precision allows that.

It cannot be uninstalled, so it needs a process of its own. It rests on an experimental torch API.
"""

import threading
from collections import Counter
from functools import wraps
from importlib import import_module

import pytorch_lightning as pl
import torch
from torch._C import DispatchKey
from torch.utils.backend_registration import (
    _DummyBackendModule,
    _setup_privateuseone_for_python_backend,
)

from mldr.ops import graph

aten = torch.ops.aten
NAME = "second"
CPU = torch.device("cpu")
TRANSFERS = {aten._to_copy, aten.copy_, aten._copy_from}
INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
PRODUCTS = {  # and which of their arguments are rounded
    **dict.fromkeys((aten.mm, aten.bmm), (0, 1)),
    **dict.fromkeys((aten.addmm, aten.addmm_, aten.baddbmm), (1, 2)),
}
NOT_ON_MPS = {  # of those with no MPS kernel in torch 2.11's native_functions.yaml, the likely ones
    *(aten._linalg_eigh, aten.linalg_eig, aten._linalg_eigvals, aten.linalg_qr, aten.geqrf),
    *(aten.cholesky_solve, aten.linalg_lu_solve, aten.linalg_lstsq, aten.linalg_matrix_exp),
    *(aten.take, aten.put_, aten.index_reduce, aten.segment_reduce, aten.nonzero_static),
    *(aten.logit_, aten.heaviside, aten.special_ndtri, aten.special_log_ndtr),
    *(aten._cdist_backward, aten._pdist_forward),
}
SPARSE_METHODS = (
    *("to_sparse_coo", "to_sparse_csr", "coalesce", "values", "crow_indices", "col_indices"),
)

operations = Counter()  # how often each has run on the device
rules, libraries = "cuda", []


def install(like):
    """Register the device, with the rules of "cuda" or "mps", as the machine's accelerator."""
    global rules
    rules = like
    import_module("torch._dynamo")  # while there is no accelerator for it to probe
    _setup_privateuseone_for_python_backend(NAME, Backend())
    # A module keeps its parameters when it moves to a real device, and else would get new ones.
    torch.__future__.set_swap_module_params_on_conversion(True)
    libraries.append(library := torch.library.Library("aten", "IMPL"))
    for op in (
        *(aten.empty.memory_format, aten.empty_strided.default, aten.eye.default, aten.eye.m),
        *(aten.arange.default, aten.arange.start, aten.arange.start_step),
    ):
        library.impl(op, lambda *args, op=op, **options: run(op, *args, **options), "PrivateUse1")
    library.impl("_copy_from", copy_from, "PrivateUse1")
    torch.rand, torch.randn = drawing(torch.rand), drawing(torch.randn)
    torch.Generator, torch.sparse_csr_tensor = Generator, from_parts(torch.sparse_csr_tensor)
    for name in SPARSE_METHODS:
        setattr(OnDevice, name, lambda self, name=name: OnDevice(getattr(self.held, name)()))
    pl.Trainer.__init__ = choosing_the_device(pl.Trainer.__init__)
    if like == "cuda":
        graph.SPARSE_DEVICES.add(NAME)
    return torch.device(NAME, 0)


class OnDevice(torch.Tensor):
    @staticmethod
    def __new__(cls, held):
        strided = held.layout == torch.strided
        if rules == "mps" and (held.dtype == torch.float64 or not strided):
            raise TypeError(f"MPS has no {held.dtype} {held.layout} tensors")
        with torch.inference_mode(held.is_inference()):
            self = torch.Tensor._make_wrapper_subclass(
                cls,
                held.shape,
                strides=held.stride() if strided else None,
                storage_offset=held.storage_offset() if strided else None,
                dtype=held.dtype,
                device=torch.device(NAME, 0),
            )
        self.held = held
        return self

    __torch_function__ = torch._C._disabled_torch_function_impl

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        # In inference mode, operations that are made of others arrive whole.
        made_of_others = op.has_kernel_for_dispatch_key(DispatchKey.CompositeImplicitAutograd)
        return (
            op.decompose(*args, **kwargs or {})
            if made_of_others
            else run(op, *args, **kwargs or {})
        )

    def quantile(self, *args, **options):  # how torch computes it depends on the device
        return OnDevice(self.held.quantile(*args, **options))

    def __repr__(self):
        return f"{NAME}:{self.held!r}"

    def tolist(self):
        return self.held.tolist()

    def __reduce_ex__(self, protocol):
        return self.held.__reduce_ex__(protocol)

    def __deepcopy__(self, memo):
        twin = self.detach().clone()
        parameter = isinstance(self, torch.nn.Parameter)
        return torch.nn.Parameter(twin, self.requires_grad) if parameter else twin


def run(op, *args, **options):
    packet, tensors = op.overloadpacket, []

    def unwrap(x):
        tensors.append(x)
        return getattr(x, "held", x)

    held = each_tensor(unwrap, args)
    options = {name: each_tensor(unwrap, value) for name, value in options.items()}
    check_devices(op, args, tensors, options.get("generator"))
    if rules == "mps":
        check_mps(packet)
    operations[packet] += 1
    stays = torch.device(options.get("device") or NAME).type == NAME
    if options.get("device") is not None:
        options["device"] = CPU
    if packet in PRODUCTS and torch.backends.cuda.matmul.fp32_precision == "tf32":
        held = [ten_bits(x) if i in PRODUCTS[packet] else x for i, x in enumerate(held)]
    originals = {id(getattr(x, "held", x)): x for x in tensors} if op._schema.is_mutable else {}

    def wrap(x):
        return originals[id(x)] if id(x) in originals else OnDevice(x) if stays else x

    return each_tensor(wrap, op(*held, **options))


def each_tensor(change, value):
    """torch's pytree does this too, and would take half of the tests' time."""
    if isinstance(value, list | tuple):
        changed = [each_tensor(change, item) for item in value]
        return changed if isinstance(value, list) else tuple(changed)
    return change(value) if isinstance(value, torch.Tensor) else value


def check_devices(op, args, tensors, generator):
    packet = op.overloadpacket
    if packet in INDEXING:
        if not isinstance(args[0], OnDevice):
            raise RuntimeError(f"{op}: a CPU tensor is indexed by, or set from, one on the device")
        tensors = [x for x in args[2:3] if isinstance(x, torch.Tensor)]
    for x in () if packet in TRANSFERS else tensors:
        if not isinstance(x, OnDevice) and (x.ndim or (op._schema.is_mutable and x is args[0])):
            raise RuntimeError(f"{op}: expected all tensors on one device, found {NAME} and cpu")
    if generator is not None and not getattr(generator, "on_device", False):
        raise RuntimeError(f"{op}: expected a generator of the device, found one of the CPU")


def check_mps(packet):
    if packet in NOT_ON_MPS:
        raise NotImplementedError(f"{packet} is not implemented for MPS")
    # Autograd's own threads, which Python knows only as dummies, run while the main one waits.
    thread = threading.current_thread()
    if thread is not threading.main_thread() and not thread.name.startswith("Dummy"):
        raise RuntimeError(f"{packet}: MPS crashes when a second thread uses it")


def ten_bits(x):
    if x.dtype != torch.float32 or x.layout != torch.strided:
        return x
    return ((x.contiguous().view(torch.int32) + 0x1000) & ~0x1FFF).view(torch.float32)


def copy_from(source, target, non_blocking=False):
    with torch._C.DisableTorchFunction():
        getattr(target, "held", target).copy_(getattr(source, "held", source))
    return target


def drawing(draw):
    def checked(*size, generator=None, device=None, **options):
        there = device is not None and torch.device(device).type == NAME
        if generator is not None and there != getattr(generator, "on_device", False):
            raise RuntimeError(f"{draw.__name__}: the generator is of another device")
        if not there:
            return draw(*size, generator=generator, device=device, **options)
        return draw(*size, generator=generator, **options).to(device)

    return checked


def from_parts(make):
    def checked(*parts, **options):
        there = [isinstance(part, OnDevice) for part in parts[:3]]
        if any(there) != all(there):
            raise RuntimeError("sparse_csr_tensor: its parts are on different devices")
        made = make(*(getattr(part, "held", part) for part in parts), **options)
        return OnDevice(made) if all(there) else made

    return checked


def choosing_the_device(construct):
    @wraps(construct)
    def chosen(self, **options):
        if options.get("accelerator", "auto") == "auto":
            strategy = pl.strategies.SingleDeviceStrategy(torch.device(NAME, 0))
            options |= {"accelerator": Accelerator(), "strategy": strategy}
        construct(self, **options)

    return chosen


class Accelerator(pl.accelerators.CPUAccelerator):
    def setup_device(self, device):
        pass


class Backend(_DummyBackendModule):
    def get_amp_supported_dtype(self):
        return [torch.float16, torch.bfloat16]

    def get_rng_state(self, device=None):
        return torch.get_rng_state()

    def set_rng_state(self, state, device=None):
        pass


class Generator(torch.Generator):
    def __new__(cls, device="cpu"):
        self = super().__new__(cls)
        self.on_device = torch.device(device).type == NAME
        return self

    def __init__(self, device="cpu"):
        pass
