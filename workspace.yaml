load_from:
  - python_module: datafactory.definitions
