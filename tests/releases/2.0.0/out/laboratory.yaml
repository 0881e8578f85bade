# out/laboratory.yaml
site: Generated laboratory
scanners: {old: {serial: SN-1007}, new: {serial: SN-2041}}
key: ../keys/laboratory
trust: [../keys/laboratory/cert.pem, ../keys/director/cert.pem]
