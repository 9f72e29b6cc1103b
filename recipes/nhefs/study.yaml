# NHEFS, 1971 to 1982: which smokers would gain the most weight by cutting down? A programme that
# helps people smoke less might offer them advice on diet too. An example, not medical advice.
catalog: ../../data_catalog.yaml
table: {source: nhefs}

treatment: [smkintensity82_71]   # the change in cigarettes a day
outcome: wt82_71                 # the change in weight, in kg
goal: maximize
covariates:                      # all measured in 1971
  - sex
  - race
  - age
  - wt71
  - smokeintensity
  - smokeyrs
  - {column: education, categorical: true}
  - {column: exercise, categorical: true}
  - {column: active, categorical: true}

nudge: {choices: [-5]}
exclude: qsmk                    # those who had quit cannot cut down
budget: {share: 50%}
