// The device's printf.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

namespace emu {

// `number(bytes)` and `text()` fetch the next argument.
std::string format(const std::string &pattern, const std::function<uint64_t(uint32_t)> &number,
                   const std::function<std::string()> &text);

// Reads a string from checked global memory.
std::string read_text(uint32_t site, uint64_t address);

} // namespace emu
