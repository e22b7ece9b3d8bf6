repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: ruff check --fix --force-exclude
        language: python
        additional_dependencies: [&ruff ruff==0.17.8]
        types: [python]
      - id: ruff-format
        name: ruff format
        entry: ruff format --force-exclude
        language: python
        additional_dependencies: [*ruff]
        types: [python]
      - id: lint
        name: types, imports and the workflow
        entry: ci/nox -s lint
        language: system
        pass_filenames: false
        stages: [pre-push]
