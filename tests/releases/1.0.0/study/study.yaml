generated: true
reference: Reference
head: head/er.yaml
