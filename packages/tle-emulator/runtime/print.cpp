#include "print.h"

#include <cstdio>
#include <string_view>

#include "memory.h"

namespace emu {

template <class T> static std::string printed(const std::string &specifier, T value) {
  std::string result(std::max(0, std::snprintf(nullptr, 0, specifier.c_str(), value)), '\0');
  std::snprintf(result.data(), result.size() + 1, specifier.c_str(), value);
  return result;
}

std::string format(const std::string &pattern, const std::function<uint64_t(uint32_t)> &number,
                   const std::function<std::string()> &text) {
  std::string result;
  for (size_t at = 0; at < pattern.size(); ++at) {
    size_t length = pattern[at] == '%' ? pattern.find_first_not_of("-+ #.0123456789", at + 1) : pattern.npos;
    size_t end = pattern.find_first_not_of("lh", length);
    if (end == pattern.npos) {
      result += pattern[at];
      continue;
    }
    char kind = pattern[end];
    auto among = [kind](std::string_view kinds) { return kinds.find(kind) != kinds.npos; };
    std::string flags = pattern.substr(at, length - at);
    if (among("diuxXo") && pattern[length] == 'l')
      result += printed(flags + 'l' + kind, number(8));
    else if (among("diuxXoc"))
      result += printed(flags + kind, uint32_t(number(4)));
    else if (among("fFeEgGaA"))
      result += printed(flags + kind, std::bit_cast<double>(number(8)));
    else if (kind == 'p')
      result += printed("0x%lx", number(8) & ((uint64_t{1} << kTagShift) - 1));
    else if (kind == 's')
      result += printed(flags + kind, text().c_str());
    else
      result += kind == '%' ? "%" : pattern.substr(at, end + 1 - at);
    at = end;
  }
  return result;
}

std::string read_text(uint32_t site, uint64_t address) {
  std::string text;
  while (char next = *global_pointer(site, address++, 1, 1, Use::read))
    text += next;
  return text;
}

} // namespace emu
