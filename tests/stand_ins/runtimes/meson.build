# In a directory of their own, so that the real frameworks of other tests do not load them.
foreach name, library : {'cuda': ['cuda', '1'], 'hip': ['amdhip64', '6']}
  shared_library(
    library[0],
    name + '.c',
    soversion: library[1],
    c_args: '-Wno-missing-prototypes',
    override_options: 'b_sanitize=none',
  )
endforeach
