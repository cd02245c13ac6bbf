api: 1
components:
  - kind: symbolic
    name: quadratic
    target: insight_quadratic.symbolic:Quadratic
    summary: A sparse quadratic, chosen term by term and then trained on reward
