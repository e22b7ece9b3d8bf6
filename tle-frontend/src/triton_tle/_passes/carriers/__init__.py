"""Takes `tle` ops through Triton's layout passes, and proves that they came back unharmed.

Each op declares a `Carrier`. `park` replaces it with a pin and a body (see `triton_tle._ir.pins`), and
`unpark` builds it again in the layout that Triton gave the body. Triton copies an impure elementwise op whose
result is wanted in two layouts, or converts layouts around it. Hence the split: the pin is impure and has no
layout, and the body has a layout and is pure. The reads of a loop that Triton may pipeline have no pins of
their own: see `floating`.
"""
