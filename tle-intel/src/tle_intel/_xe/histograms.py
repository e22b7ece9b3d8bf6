"""`tl.histogram` as a loop of sums, since stock Triton's own lowering aborts with 16 lanes."""

from __future__ import annotations

from xdsl.ir import Block, Operation, Region

from triton_tle import ir


def expand_histograms(module: ir.Module) -> None:
    for op in ir.walk(module.root):
        if op.name == "tt.histogram":
            _expand(op)


def _expand(op: Operation) -> None:
    values, *mask = op.operands
    outer, type_, index = ir.Builder(op), ir.type_of(op.results[0]), ir.type_("i32")
    bins = outer.range(type_)
    end = ir.host_op("scf.yield").create()
    body = Block([end], arg_types=[index, type_])
    bounds = [outer.full(number, index) for number in (0, type_.size, 1)]
    loop = outer.host("scf.for", [*bounds, outer.full(0, type_)], [type_], regions=[Region(body)])

    build, (number, counts) = ir.Builder(end, ir.location(op)), body.args
    wide = build.convert(values, f"i{max(ir.type_of(values).bits, 32)}")
    wanted = build.convert(number, ir.type_of(wide).element)
    hits = build.compare("eq", wide, build.splat(wanted, ir.type_of(wide).shape))
    hits = build.arith("andi", hits, mask[0]) if mask else hits
    count = build.reduce(build.convert(hits, "i32"), 0, "arith.addi")
    here = build.compare("eq", bins, build.splat(number, type_.shape))
    end.operands = [build.select(here, build.splat(count, type_.shape), counts)]
    ir.replace(op, loop.results)
