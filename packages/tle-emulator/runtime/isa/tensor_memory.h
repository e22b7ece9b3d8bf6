// Blackwell's tensor memory: its allocations, its cells, and the order of the accesses to them.
#pragma once

#include <list>

#include "machine.h"

namespace emu::nvidia {

// An address has the lane in its upper half, and the column in its lower.
constexpr uint32_t tensor_address(uint32_t lane, uint32_t column) { return lane << 16 | column; }

class TensorMemory final : public Extension {
public:
  static constexpr uint32_t kLanes = 128, kColumns = 512, kLeastColumns = 32;

  // That of the running program.
  static TensorMemory &get();

  uint32_t allocate(uint32_t site, uint32_t columns);
  void free(uint32_t site, uint32_t address, uint32_t columns);
  void relinquish(uint32_t site) { relinquished_at_ = site; }

  // The cell, for the running warp or for the tensor core. A warp's access lasts until it waits.
  uint32_t &access(uint32_t site, uint32_t address, Use use, bool by_tensor_core = false);
  void wait(Use use);

  void finish() override;

private:
  struct Mark {
    uint32_t warp = kNone, stamp = 0, site = kNone;
  };
  struct Cell {
    uint32_t value = 0xCDCDCDCD;
    Mark write;
    // The latest read, and the latest by anyone else.
    std::array<Mark, 2> reads;
  };
  struct Block {
    uint32_t first, columns, site;
    std::vector<Cell> cells;
  };

  void require_done(const Mark &earlier, Use use, uint32_t site, uint32_t address, const char *verb,
                    bool by_tensor_core) const;
  void require_idle(const Cell &cell, uint32_t site, uint32_t address, const char *verb, bool by_tensor_core) const;

  std::list<Block> blocks_;
  uint32_t latest_columns_ = kColumns, latest_site_ = kNone, relinquished_at_ = kNone;
  // For each warp, the cells of its loads and of its stores that no wait has followed.
  std::array<std::array<std::vector<Cell *>, 2>, kMaxThreads / 32> unfinished_;
};

// Ends the launch with a fault of the kind `kind`, which the running warp is to blame for.
[[noreturn]] void misuse(uint32_t site, const std::string &kind, const std::string &deed, uint32_t other_site = kNone);

} // namespace emu::nvidia
