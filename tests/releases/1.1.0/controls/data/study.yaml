generated: true
events: [{date: 2025-03-28, kind: service, reason: A generated visit}]
