"""Our strategy: a posterior for every location of the field, and the flash that is expected to gain the most.

`engine` holds the method, as `select`, `update` and `estimate` on the `state`. Its parts come in the manual's order:
the `network` gives each location a prior, from the grid's `layout`. `patient`, `timing`, `attention` and `drift`
describe the patient and the visit, `revision` reads the answers again in their light, and `catch_trials` test them.
`gain` or the `planner` values each flash, and the `presets` say when to stop. All of it follows the Python array API
standard, so NumPy runs it, torch trains it, and ndonnx exports it.

`model` gathers the weights and tables that an exam needs, and `batch` drives exams in place.
"""
