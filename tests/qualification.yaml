# Each requirement of the software and what shows it. `python tests/qualification.py` prints this as tables.
# Ids are never reused. An entry that ends in † needs real files that are not in the repository.

Study data:
  R-01:
    requirement: "Files are enrolled under the names that scanners write, and an ambiguous one is put to the user."
    shown_by:
      - tests/study/test_folders.py
      - tests/init/test_draft.py
  R-02:
    requirement: "Tables read the same however they were saved, or are refused with the cause."
    shown_by:
      - tests/study/test_tables.py
  R-03:
    requirement: "Labels are read in their usual spellings, and a wrong or contradictory one is refused with its row."
    shown_by:
      - tests/study/test_labels.py
  R-04:
    requirement: "Names in `study.yaml` stay as typed, and an unknown or repeated key is refused."
    shown_by:
      - tests/study/test_config.py
      - tests/test_yamlfile.py
  R-05:
    requirement: "No id or scanner name can lead outside the output folder."
    shown_by:
      - tests/study/test_manifest.py::test_no_name_can_lead_out_of_the_output_folder
  R-06:
    requirement: "Oversized input is refused, within 2 GB of memory."
    shown_by:
      - tests/pipeline/test_limits.py
      - tests/slides/test_tiles.py::test_a_slide_far_past_the_limits_is_refused_before_its_pixels_are_read
  R-07:
    requirement: "`check` lists all problems at once, and says beforehand what rules out a pass."
    shown_by:
      - tests/preflight/test_check_command.py
      - tests/preflight/test_slides.py::test_the_disk_must_hold_the_features
  R-08:
    requirement: "Swapped slides, copies and files from another device are flagged and never dropped."
    shown_by:
      - tests/slides/test_swaps.py
      - tests/preflight/test_slides.py::test_swaps_strangers_and_copies_are_flagged_and_nothing_is_dropped
      - tests/pipeline/test_slides.py::test_a_swap_still_blocks_a_pass_after_extract
  R-09:
    requirement: "Feature files from TRIDENT, CLAM and STAMP are read, and faulty ones are named."
    shown_by:
      - tests/features/test_bags.py
      - tests/features/test_peer_files.py †
      - tests/preflight/test_features.py::test_mixed_widths_empty_bags_and_nan_are_caught_by_name_in_one_pass
  R-10:
    requirement: "A closed product is judged from its scores or its calls."
    shown_by:
      - tests/study/test_scores.py
      - tests/study/test_score_labels.py
      - tests/pipeline/test_ways_in.py::test_scores_need_no_torch
      - tests/pipeline/test_ways_in.py::test_bare_calls_are_judged_on_agreement
  R-68:
    requirement: "Labels are read from an untouched export as `study.yaml` maps it, and a HER2 score of 1 is never positive."
    shown_by:
      - tests/study/test_label_map.py
      - tests/study/test_labels.py
      - tests/init/test_labels.py
  R-69:
    requirement: "Features that record other tiles than the rest, or than their head's, are refused."
    shown_by:
      - tests/preflight/test_features.py

Slides:
  R-11:
    requirement: "Each tested format gives its true tiles, and an unreadable one gets advice on converting it."
    shown_by:
      - tests/slides/test_formats.py
      - tests/slides/test_real_slides.py †
  R-12:
    requirement: "Tiles follow the measured resolution, and a missing or doubtful one is refused until it is stated."
    shown_by:
      - tests/slides/test_resolution.py
  R-13:
    requirement: "A truncated file, or a damaged tile under tissue, is refused."
    shown_by:
      - tests/slides/test_damage.py
  R-14:
    requirement: "A wrong orientation or colour space is refused, and an ICC profile is applied only on request."
    shown_by:
      - tests/slides/test_colour.py
      - tests/extraction/test_extract.py::test_the_icc_policy_works_both_ways
  R-15:
    requirement: "Pale and dark scanners give the same tissue; glass and pen give no tiles."
    shown_by:
      - tests/slides/test_tissue.py
      - tests/slides/test_real_slides.py::test_seven_real_scanners_give_the_same_tiles_and_no_swap †
  R-16:
    requirement: "The fast reader gives OpenSlide's pixels, or yields to it."
    shown_by:
      - tests/slides/test_tiles.py::test_both_paths_give_openslides_pixels_anywhere
      - tests/slides/test_tiles.py::test_the_fast_path_yields_to_openslide_where_they_differ
  R-17:
    requirement: "A slide that is unreadable, or crashes or hangs the reader, costs only itself."
    shown_by:
      - tests/runtime/test_subprocesses.py::test_each_kind_of_failure_costs_its_own_job_alone
      - tests/pipeline/test_slides.py::test_an_unreadable_slide_is_excluded_and_listed
  R-71:
    requirement: "A sound file is read, or refused for what is unsupported. It is never called damaged."
    shown_by:
      - tests/slides/test_field_cases.py †
  R-72:
    requirement: "Real pen is left out, dark tissue is kept, and fat counts alike at any depth of stain."
    shown_by:
      - tests/slides/test_pen.py †

Encoders and extraction:
  R-18:
    requirement: "Each listed encoder has its published width, preprocessing and pooling, shown on stand-in weights."
    shown_by:
      - tests/encoders/test_entries.py
      - tests/encoders/test_round_trips.py
      - tests/encoders/test_reference_libraries.py
  R-19:
    requirement: "Weights come from a folder, the cache or the hub, and a message says what is missing."
    shown_by:
      - tests/encoders/test_finding_weights.py
  R-20:
    requirement: "Weights load strictly and their hash is recorded; features that are not finite stop the run."
    shown_by:
      - tests/encoders/test_strict_loading.py
  R-21:
    requirement: "Features equal those of a plain OpenSlide and Pillow pipeline, with any number of workers."
    shown_by:
      - tests/extraction/test_extract.py::test_features_are_those_of_openslide_and_pillow_at_the_stored_corners
      - tests/extraction/test_extract.py::test_more_workers_and_encoders_change_nothing_and_read_each_slide_once
  R-22:
    requirement: "Blurred tiles are counted everywhere and dropped from training slides only."
    shown_by:
      - tests/extraction/test_extract.py::test_blur_is_measured_everywhere_and_filtered_in_training_alone
  R-23:
    requirement: "A probe tile measures the numerical floor."
    shown_by:
      - tests/extraction/test_extract.py::test_the_floor_shows_a_drift_since_the_cached_features_were_made
  R-24:
    requirement: "A second run redoes only what changed or was damaged, and measures the same."
    shown_by:
      - tests/extraction/test_cache.py
      - tests/pipeline/test_slides.py::test_a_second_run_redoes_nothing_and_measures_the_same
  R-25:
    requirement: "Interrupted work resumes with the same features and heads."
    shown_by:
      - tests/extraction/test_kills.py
      - tests/extraction/test_cache.py::test_a_full_disk_is_named_and_the_run_resumes
      - tests/heads/test_train.py::test_training_that_is_cut_within_an_epoch_resumes_there_to_the_same_heads
      - tests/pipeline/test_interruptions.py::test_a_run_killed_during_training_resumes
  R-26:
    requirement: "A cluster gives one machine's features and heads, survives a lost worker and refuses a different one."
    shown_by:
      - tests/extraction/test_dask.py
      - tests/runtime/test_dask.py
      - tests/pipeline/test_interruptions.py::test_heads_trained_on_a_cluster_are_those_of_one_machine

Heads:
  R-27:
    requirement: "Heads are gated-attention networks that compute and train as plain PyTorch does."
    shown_by:
      - tests/heads/test_abmil.py
      - tests/heads/test_train.py::test_training_follows_autograd_and_adam_step_for_step
  R-28:
    requirement: "No patient is both trained on and scored."
    shown_by:
      - tests/heads/test_surrogates.py
      - tests/heads/test_train.py::test_cross_validation_cannot_learn_labels_that_are_noise
      - tests/study/test_training.py::test_nobody_may_be_in_both_cohorts
  R-29:
    requirement: "The five built-in tasks run, and so does a laboratory's own."
    shown_by:
      - tests/pipeline/test_ways_in.py::test_the_panel_by_cross_validation_with_a_rescan_and_two_slides_a_patient
      - tests/pipeline/test_ways_in.py::test_a_task_of_the_laboratory_s_own
  R-30:
    requirement: "A frozen head binds the encoder and the tiling, and must reproduce the production scores given."
    shown_by:
      - tests/pipeline/test_ways_in.py::TestDeployedHead::test_it_reproduces_production_scores_and_binds_the_run
      - tests/pipeline/test_ways_in.py::TestDeployedHead::test_a_description_that_does_not_hold_is_refused
      - tests/pipeline/test_slides.py::test_saved_heads_bind_the_encoder
  R-73:
    requirement: "ONNX heads, probes, slide embeddings and scores beside scans each reach a verified report."
    shown_by:
      - tests/heads/test_onnx_head.py
      - tests/pipeline/test_any_model.py
  R-74:
    requirement: "Training takes a fresh sample of each scan, and a head does not depend on the cores or the memory."
    shown_by:
      - tests/heads/test_train.py
      - benchmarks/head_training.py

Measurements and verdicts:
  R-31:
    requirement: "Each metric on embeddings equals an independent computation."
    shown_by:
      - tests/metrics/test_geometry.py
  R-32:
    requirement: "Each metric on predictions equals statsmodels, scikit-learn or a worked example."
    shown_by:
      - tests/metrics/test_predictions.py
  R-33:
    requirement: "Bounds count patients, never slides or heads."
    shown_by:
      - tests/metrics/test_bounds.py::test_slides_are_averaged_within_a_patient_first
      - tests/metrics/test_geometry.py::test_a_patients_second_slide_changes_neither_the_value_nor_n
      - tests/metrics/test_predictions.py::test_heads_are_averaged_and_add_no_patients
  R-34:
    requirement: "Every pair is measured, whatever the order and names of the cases, and what is undefined has a reason."
    shown_by:
      - tests/measurement/test_evidence.py
  R-35:
    requirement: "A slip in a profile cannot drop a criterion, and a relaxation is reported."
    shown_by:
      - tests/profile/test_load.py
      - tests/report/test_page_one.py::test_relaxed_limits_and_a_restricted_licence_are_on_it
  R-36:
    requirement: "Verdicts follow the rules, and a stricter limit never improves one."
    shown_by:
      - tests/acceptance/test_rules.py
  R-37:
    requirement: "A twin of the reference passes and a shifted scanner fails, on generated features."
    shown_by:
      - tests/pipeline/test_ways_in.py::test_a_training_cohort_passes_the_twin_and_fails_the_shifted_scanner
  R-38:
    requirement: "Collapse, a constant head, a shift that AUC hides, copies, a thin cohort and missing labels never pass."
    shown_by:
      - tests/acceptance/test_never_pass.py
      - tests/pipeline/test_never_pass.py
  R-39:
    requirement: "The error rates of bounds and verdicts are measured on simulated studies."
    shown_by:
      - tests/planning/test_error_rates.py
      - make error-rates
  R-40:
    requirement: "`plan` gives the cases needed under the whole rule."
    shown_by:
      - tests/planning/test_plan.py
  R-75:
    requirement: "Easy cases, exclusions, a broken head, a wide range or a note cannot buy a pass."
    shown_by:
      - tests/acceptance/test_patients.py
      - tests/register/test_cases.py
      - tests/pipeline/test_verdict_cases.py †
  R-76:
    requirement: "`select` draws cases from routine scores, and the figures are weighed back to them."
    shown_by:
      - tests/planning/test_selection.py
      - tests/metrics/test_strata.py
  R-77:
    requirement: "A quantity is judged in its own unit, and a published comparison is reproduced."
    shown_by:
      - tests/metrics/test_quantities.py †
      - tests/pipeline/test_quantities.py

Report:
  R-41:
    requirement: "One command takes slides to a report that verifies and fits the JSON Schema."
    shown_by:
      - tests/pipeline/test_slides.py::test_slides_become_a_report_that_verifies
  R-42:
    requirement: "Page one gives the verdicts, their reasons and the next steps on one page."
    shown_by:
      - tests/report/test_page_one.py
  R-43:
    requirement: "The report states scope, equipment, cases, methods and provenance, and makes no regulatory claim."
    shown_by:
      - tests/report/test_sections.py
      - tests/report/test_spreadsheet.py
  R-44:
    requirement: "The PDF is PDF/A-3b with the results inside, and each page has the report's id and its number."
    shown_by:
      - tests/report/test_pdf.py
      - tests/signing/test_other_tools.py::test_the_real_report_is_pdf_a_when_rendered_sealed_and_approved
  R-45:
    requirement: "The HTML works offline and at a phone's width."
    shown_by:
      - tests/report/test_browser.py
  R-46:
    requirement: "No slide id or free-text metadata reaches the report folder."
    shown_by:
      - tests/pipeline/test_slides.py::test_no_id_reaches_the_report_folder_and_text_stays_text
      - tests/study/test_pseudonyms.py
      - tests/slides/test_formats.py::test_only_vetted_metadata_is_kept
  R-47:
    requirement: "Markup or a formula in a name stays text."
    shown_by:
      - tests/report/test_pdf.py::test_names_stay_text_and_embed_nothing
      - tests/report/test_browser.py::test_names_are_shown_and_not_run
      - tests/report/test_spreadsheet.py::test_no_cell_is_a_formula
  R-67:
    requirement: "The commands of the worked example lead to an approved, verified pass."
    shown_by:
      - tests/test_worked_example.py
  R-78:
    requirement: "The review page lists every case to review, and its findings reach the next report."
    shown_by:
      - tests/review/test_page.py
      - tests/review/test_pictures.py
      - tests/review/test_both_pages.py

Signatures:
  R-48:
    requirement: "A report folder is written whole and never replaced, and `verify` finds a changed, missing or added file."
    shown_by:
      - tests/signing/test_folder.py
  R-49:
    requirement: "`verify` finds a change to the PDF after sealing."
    shown_by:
      - tests/signing/test_pdf.py
  R-50:
    requirement: "`verify` derives the verdicts again from the measurements and the profile."
    shown_by:
      - tests/signing/test_recomputation.py
  R-51:
    requirement: "Signers are checked against `--trust`, time stamps are checked, and a report outlives its certificate."
    shown_by:
      - tests/signing/test_trust.py
  R-52:
    requirement: "PEM, PKCS#12 and PKCS#11 keys seal, and an unfit key is refused on loading."
    shown_by:
      - tests/signing/test_keys.py
      - tests/pipeline/test_ways_in.py::test_a_run_is_sealed_with_the_laboratory_s_key
  R-53:
    requirement: "An approval records name, time and meaning, and leaves the seal valid."
    shown_by:
      - tests/signing/test_approval.py
  R-54:
    requirement: "`openssl` and `pdfsig` can check a report without this software."
    shown_by:
      - tests/signing/test_other_tools.py
  R-55:
    requirement: "A report shows departures from its lock, and the study's earlier runs."
    shown_by:
      - tests/register/test_protocol.py
      - tests/register/test_store.py
      - tests/register/test_model.py
      - tests/pipeline/test_ways_in.py::test_a_lock_shows_limits_that_were_changed_afterwards
  R-79:
    requirement: "The director's decision is signed, and accepting what did not pass needs a comment."
    shown_by:
      - tests/signing/test_decisions.py
  R-80:
    requirement: "An input that changes during a run stops it, so the seal names what was used."
    shown_by:
      - tests/pipeline/test_inputs.py

Diagnosis, corrections and comparison:
  R-56:
    requirement: "Scans of one slide align within 0.5 µm under known transforms, and unrelated ones do not align."
    shown_by:
      - tests/registration/test_align.py †
      - benchmarks/diagnosis.py †
  R-57:
    requirement: "Matching tiles are measured, and a planted cause is ranked first."
    shown_by:
      - tests/diagnosis/test_tile_metrics.py
      - tests/diagnosis/test_study.py
      - tests/diagnosis/test_causes.py †
  R-58:
    requirement: "Corrections are judged on held-out patients, and neither noise nor shrinkage counts as a gain."
    shown_by:
      - tests/correction/test_features.py
      - tests/correction/test_scores.py
      - tests/pipeline/test_ways_in.py::test_corrections_are_sealed_with_the_report_and_change_no_verdict
  R-59:
    requirement: "`compare` verifies its reports and points out a collapsed encoder."
    shown_by:
      - tests/report/compare/test_command.py
      - tests/report/compare/test_encoders.py
  R-81:
    requirement: "A saved correction is applied and named, and the patients that it was fitted on cannot give a pass."
    shown_by:
      - tests/correction/test_routes.py
      - tests/correction/test_recognition.py
  R-82:
    requirement: "`qc` catches a changed scanner at its published rates, and its record verifies."
    shown_by:
      - tests/qc/test_charts.py
      - tests/qc/test_anchored.py
      - tests/qc/test_routine.py
      - tests/qc/test_command.py
      - tests/qc/test_scores.py
      - tests/qc/test_files.py

Operation:
  R-60:
    requirement: "Bad usage exits with 2 and a message, and long stages show their rate and the time left."
    shown_by:
      - tests/cli/test_app.py
  R-61:
    requirement: "The image runs a study without root or a network, and stops cleanly on SIGTERM."
    shown_by:
      - make image-test
  R-62:
    requirement: "The image's dependencies are locked with hashes and listed in a bill of materials."
    shown_by:
      - tests/containers/test_image_parts.py
  R-63:
    requirement: "The wheel, the sdist and a Git install each run a study."
    shown_by:
      - make package-test
  R-64:
    requirement: "Workers fit the container's cores and memory, and a missing GPU is explained."
    shown_by:
      - tests/runtime/test_resources.py
      - tests/extraction/test_devices.py::test_workers_follow_the_limits
      - tests/extraction/test_devices.py::test_a_missing_gpu_is_explained
  R-65:
    requirement: "Speed and memory are measured."
    shown_by:
      - make bench
      - benchmarks/diagnosis_cost.py
  R-66:
    requirement: "The report, profile, study, features, heads and lock that a release stored still open and verify."
    shown_by:
      - tests/releases/test_1_0_0.py
      - tests/releases/test_1_1_0.py
      - tests/releases/test_2_0_0.py
  R-83:
    requirement: "Each check of the self-test can fail, what is not tried is skipped, and reports cite the record."
    shown_by:
      - tests/selftest/test_checks.py
      - tests/selftest/test_command.py
  R-84:
    requirement: "Storage that goes away or fills up stops a run, excludes nothing, and leaves no report."
    shown_by:
      - tests/pipeline/test_storage.py
  R-85:
    requirement: "`check` and `run` estimate the time of each stage."
    shown_by:
      - tests/pipeline/test_durations.py
      - benchmarks/durations.py
  R-86:
    requirement: "A case's first result stands, a fail stands until a change is recorded, and nothing that decides is assumed."
    shown_by:
      - tests/register/test_attempts.py
  R-87:
    requirement: "`status` clears a scanner only on intact, accepted evidence that is newer than its changes."
    shown_by:
      - tests/register/test_status.py
      - tests/test_worked_example.py
  R-88:
    requirement: "A product's outputs are judged together, for patients and for subgroups."
    shown_by:
      - tests/pipeline/test_whole_answer.py
  R-89:
    requirement: "No identifier that was read reaches a shared record."
    shown_by:
      - tests/pipeline/test_identifiers.py
