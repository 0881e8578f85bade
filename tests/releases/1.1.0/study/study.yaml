generated: true
reference: Reference
head: er.yaml
