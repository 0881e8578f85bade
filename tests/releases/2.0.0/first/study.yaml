# first/study.yaml
product: ER-Net
product_version: "1.0"
intended_use: ER status of invasive breast carcinoma, from H&E
threshold: 0.5
reference: old
scanners: {new: {software: "2.3"}}
scan_days: 5
generated: true
