"""A SIMD vector type for Numba, so that one kernel's source compiles for a float and for a vector.

A vector holds `LANE_COUNT` float64 values. It supports arithmetic and comparisons with vectors and
floats, and can be an array's dtype. A comparison returns a mask, which `select_lanes`, `any_lane`
and `all_lanes` take in place of a branch. Those three also take a plain bool.

Numba's cache does not notice edits here: also edit each file that imports this one.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir  # type: ignore[import-untyped]
from numba.core import types
from numba.core.typeconv import Conversion
from numba.extending import (
    intrinsic,
    lower_builtin,
    lower_cast,
    models,
    register_model,
    type_callable,
)

LANE_COUNT = 4  # 32 bytes, the alignment of the arrays that Numba allocates

_INDEX = ir.IntType(32)
_ARITHMETIC = {
    **dict.fromkeys((operator.add, operator.iadd), "fadd"),
    **dict.fromkeys((operator.sub, operator.isub), "fsub"),
    operator.mul: "fmul",
    operator.truediv: "fdiv",
}
_COMPARISONS = {operator.lt: "<", operator.le: "<=", operator.eq: "==", operator.gt: ">"}
_LOGIC = {operator.and_: "and_", operator.or_: "or_"}


class _VectorType(types.Type):
    def can_convert_from(self, context: Any, other: Any) -> Any:
        return Conversion.safe if isinstance(other, types.Float | types.Integer) else None


class _MaskType(types.Type):
    def can_convert_from(self, context: Any, other: Any) -> Any:
        return Conversion.safe if isinstance(other, types.Boolean) else None


_VECTOR, _MASK = _VectorType("float64x4"), _MaskType("boolx4")


@register_model(_VectorType)
@register_model(_MaskType)
class _LaneModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, numba_type: Any) -> None:
        element = ir.DoubleType() if numba_type == _VECTOR else ir.IntType(1)
        super().__init__(manager, numba_type, ir.VectorType(element, LANE_COUNT))


@lower_cast(types.Number, _VectorType)  # type: ignore[untyped-decorator]
@lower_cast(types.Boolean, _MaskType)  # type: ignore[untyped-decorator]
def _broadcast_scalar(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    scalar_type = types.float64 if target == _VECTOR else types.boolean
    scalar = context.cast(builder, value, source, scalar_type)
    vector = builder.insert_element(context.get_value_type(target)(None), scalar, _INDEX(0))
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INDEX, LANE_COUNT)(None))


def _register_operator(
    function: Any, operand_type: Any, result_type: Any, emit: Callable[..., Any]
) -> None:
    """Define a binary `function` for operands of which at least one has `operand_type`."""

    def create_typer(context: Any) -> Any:
        def infer_signature(left: Any, right: Any) -> Any:
            is_match = operand_type in (left, right)
            return result_type(operand_type, operand_type) if is_match else None

        return infer_signature

    type_callable(function)(create_typer)
    lower_builtin(function, type(operand_type), type(operand_type))(
        lambda context, builder, signature, operands: emit(builder, *operands)
    )


for _function, _name in _ARITHMETIC.items():
    _register_operator(_function, _VECTOR, _VECTOR, getattr(ir.IRBuilder, _name))
for _function, _name in _LOGIC.items():
    _register_operator(_function, _MASK, _MASK, getattr(ir.IRBuilder, _name))
for _function, _name in _COMPARISONS.items():
    _register_operator(
        _function,
        _VECTOR,
        _MASK,
        lambda builder, left, right, symbol=_name: builder.fcmp_ordered(symbol, left, right),
    )


@intrinsic  # type: ignore[untyped-decorator]
def get_vector_dtype(typing_context: Any) -> Any:
    """Return the dtype of a vector. `array.view(np.float64)` interleaves an array's lanes."""
    return types.DType(_VECTOR)(), lambda context, *_: context.get_dummy_value()


@intrinsic  # type: ignore[untyped-decorator]
def select_lanes(typing_context: Any, mask: Any, if_true: Any, if_false: Any) -> Any:
    """Return `if_true` in the lanes where `mask` is set, and `if_false` in the others."""
    value_type = _VECTOR if mask == _MASK else types.float64
    signature = value_type(mask, value_type, value_type)
    return signature, lambda context, builder, _, operands: builder.select(*operands)


@intrinsic  # type: ignore[untyped-decorator]
def any_lane(typing_context: Any, mask: Any) -> Any:
    """Whether `mask` is set in at least one lane."""
    return types.boolean(mask), _create_mask_test(mask, "!=", 0)


@intrinsic  # type: ignore[untyped-decorator]
def all_lanes(typing_context: Any, mask: Any) -> Any:
    """Whether `mask` is set in every lane."""
    return types.boolean(mask), _create_mask_test(mask, "==", -1)


def _create_mask_test(mask_type: Any, comparison: str, bits: int) -> Callable[..., Any]:
    integer = ir.IntType(LANE_COUNT if mask_type == _MASK else 1)
    return lambda context, builder, _, operands: builder.icmp_unsigned(
        comparison, builder.bitcast(operands[0], integer), integer(bits)
    )
