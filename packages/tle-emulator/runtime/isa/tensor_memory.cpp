#include "tensor_memory.h"

namespace emu::nvidia {
namespace {

using std::to_string;

std::string place(uint32_t address) {
  return "lane " + to_string(address >> 16) + ", column " + to_string(address & 0xFFFF) + " of tensor memory";
}

} // namespace

void misuse(uint32_t site, const std::string &kind, const std::string &deed, uint32_t other_site) {
  fail({.kind = "tensor_memory",
        .site = site,
        .other_site = other_site,
        .text = kind + ": warp " + to_string(current->warp->index) + " " + deed});
}

TensorMemory &TensorMemory::get() {
  std::unique_ptr<Extension> &extension = current->program->extension;
  if (!extension)
    extension = std::make_unique<TensorMemory>();
  return static_cast<TensorMemory &>(*extension);
}

uint32_t TensorMemory::allocate(uint32_t site, uint32_t columns) {
  std::string deed = "allocates " + to_string(columns) + " columns";
  if (!std::has_single_bit(columns) || columns < kLeastColumns || columns > kColumns)
    misuse(site, "tensor-memory misuse", deed + ", which is not a power of two from 32 to 512");
  if (relinquished_at_ != kNone)
    misuse(site, "tensor-memory misordering", deed + " after the permit was given up", relinquished_at_);
  if (columns > latest_columns_)
    misuse(site, "tensor-memory misordering",
           deed + " after an allocation of " + to_string(latest_columns_) + ", but the sizes must not grow",
           latest_site_);
  latest_columns_ = columns;
  latest_site_ = site;
  // From the top down, so that a kernel which takes its address for zero goes wrong.
  for (uint32_t end = kColumns; end; end -= columns) {
    uint32_t first = end - columns;
    if (std::ranges::none_of(blocks_, [&](Block &b) { return b.first < end && first < b.first + b.columns; })) {
      blocks_.push_back({first, columns, site, std::vector<Cell>(kLanes * columns)});
      return tensor_address(0, first);
    }
  }
  misuse(site, "deadlock", deed + " of tensor memory, and waits for ever since its program holds too many");
}

void TensorMemory::free(uint32_t site, uint32_t address, uint32_t columns) {
  auto block = std::ranges::find_if(blocks_, [&](Block &b) { return b.first == address && b.columns == columns; });
  if (block == blocks_.end())
    misuse(site, "tensor-memory misuse",
           "frees " + to_string(columns) + " columns from " + place(address) + ", which is no live allocation");
  if (current->program->launch.sanitize)
    for (uint32_t i = 0; i < block->cells.size(); ++i)
      require_idle(block->cells[i], site, address + tensor_address(i / columns, i % columns), "frees", false);
  auto inside = [&](Cell *cell) { return cell >= &block->cells.front() && cell <= &block->cells.back(); };
  for (auto &lists : unfinished_)
    for (std::vector<Cell *> &cells : lists)
      std::erase_if(cells, inside);
  blocks_.erase(block);
}

void TensorMemory::require_done(const Mark &earlier, Use use, uint32_t site, uint32_t address, const char *verb,
                                bool by_tensor_core) const {
  const Warp &warp = *current->warp;
  bool in_order = earlier.warp == warp.index || (by_tensor_core && earlier.warp == kTensorCore);
  if (earlier.warp == kNone || (earlier.stamp != kInFlight && (in_order || warp.clock.done[earlier.warp] > earlier.stamp)))
    return;
  std::string other = "warp " + to_string(earlier.warp) + (use == Use::read ? " read" : " wrote");
  other += earlier.stamp != kInFlight ? ", with no barrier between"
           : use == Use::read         ? ", with no tcgen05.wait::ld between"
                                      : ", with no tcgen05.wait::st between";
  if (earlier.warp == kTensorCore)
    other = "a tensor core may still be using";
  misuse(site, "tensor-memory misordering", verb + (" " + place(address)) + ", which " + other, earlier.site);
}

void TensorMemory::require_idle(const Cell &cell, uint32_t site, uint32_t address, const char *verb,
                                bool by_tensor_core) const {
  require_done(cell.write, Use::write, site, address, verb, by_tensor_core);
  for (const Mark &read : cell.reads)
    require_done(read, Use::read, site, address, verb, by_tensor_core);
}

uint32_t &TensorMemory::access(uint32_t site, uint32_t address, Use use, bool by_tensor_core) {
  Program &program = *current->program;
  uint32_t lane = address >> 16, column = address & 0xFFFF, warp = current->warp->index;
  const char *verb = use == Use::read ? "reads" : "writes";
  auto block = std::ranges::find_if(blocks_, [&](Block &b) { return column - b.first < b.columns; });
  if (block == blocks_.end() || lane >= kLanes)
    misuse(site, "access out of bounds", verb + (" " + place(address)) + ", which is not allocated");
  if (!by_tensor_core && lane / 32 != warp % 4)
    misuse(site, "access out of bounds",
           verb + (" " + place(address)) + ", but reaches only the 32 lanes from " + to_string(warp % 4 * 32));
  Cell &cell = block->cells[lane * block->columns + column - block->first];
  if (!program.launch.sanitize)
    return cell.value;

  Mark mark = by_tensor_core ? Mark{kTensorCore, program.engine_stamp, site} : Mark{warp, kInFlight, site};
  if (use == Use::read) {
    if (cell.write.warp == kNone)
      misuse(site, "read of uninitialised tensor memory", "reads " + place(address) + ", which nothing has written");
    require_done(cell.write, Use::write, site, address, verb, by_tensor_core);
    if (cell.reads[0].warp != mark.warp)
      cell.reads[1] = cell.reads[0];
    cell.reads[0] = mark;
  } else {
    require_idle(cell, site, address, verb, by_tensor_core);
    cell.write = mark;
  }
  if (!by_tensor_core)
    unfinished_[warp][size_t(use)].push_back(&cell);
  return cell.value;
}

void TensorMemory::wait(Use use) {
  const Warp &warp = *current->warp;
  std::vector<Cell *> &cells = unfinished_[warp.index][size_t(use)];
  for (Cell *cell : cells)
    for (Mark &mark : use == Use::read ? std::span<Mark>(cell->reads) : std::span(&cell->write, 1))
      if (mark.warp == warp.index)
        mark.stamp = warp.now;
  cells.clear();
}

void TensorMemory::finish() {
  if (!blocks_.empty())
    fail({.kind = "tensor_memory",
          .site = blocks_.front().site,
          .text = "tensor-memory leak: the program ends without freeing an allocation of " +
                  to_string(blocks_.front().columns) + " columns"});
}

} // namespace emu::nvidia
