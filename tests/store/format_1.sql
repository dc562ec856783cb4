PRAGMA application_id = 1350123879;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE batch_links (batch TEXT NOT NULL, other TEXT NOT NULL, PRIMARY KEY (batch, other));
CREATE TABLE calls (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    at REAL NOT NULL,
    round INTEGER,
    agent TEXT NOT NULL,
    role TEXT NOT NULL,
    model TEXT NOT NULL,
    input_tokens INTEGER NOT NULL,
    output_tokens INTEGER NOT NULL,
    cache_read_tokens INTEGER NOT NULL,
    cache_write_tokens INTEGER NOT NULL,
    reasoning_tokens INTEGER NOT NULL,
    usd REAL,
    unconfirmed REAL NOT NULL,
    estimated INTEGER NOT NULL,
    seconds REAL NOT NULL
);
INSERT INTO "calls" VALUES(1,1800000000.0,1,'generator','generate','writer',2,2,0,0,0,2.2e-05,0.0,0,0.0001);
INSERT INTO "calls" VALUES(1,1800000000.0,1,'evaluator','evaluate','judge',155,12,0,0,0,0.000275,0.0,0,0.0001);
INSERT INTO "calls" VALUES(2,1800000000.0,1,'generator','generate','writer',2,2,0,0,0,2.2e-05,0.0,0,0.0001);
INSERT INTO "calls" VALUES(3,1800000000.0,1,'generator','generate','writer',7,2,0,0,0,2.7e-05,0.0,0,0.0001);
INSERT INTO "calls" VALUES(3,1800000000.0,1,'evaluator','evaluate','judge',71,6,0,0,0,0.000131,0.0,0,0.0001);
INSERT INTO "calls" VALUES(3,1800000000.0,2,'generator','generate','writer',31,2,0,0,0,5.1e-05,0.0,0,0.0001);
INSERT INTO "calls" VALUES(4,1800000000.0,1,'generator','generate','writer',2,2,0,0,0,2.2e-05,0.0,0,0.0001);
INSERT INTO "calls" VALUES(4,1800000000.0,1,'evaluator','evaluate','judge',66,6,0,0,0,0.000126,0.0,0,0.0001);
INSERT INTO "calls" VALUES(5,1800000000.0,1,'generator','generate','writer',2,2,0,0,0,2.2e-05,0.0,0,0.0001);
INSERT INTO "calls" VALUES(5,1800000000.0,1,'evaluator','evaluate','judge',66,6,0,0,0,0.000126,0.0,0,0.0001);
INSERT INTO "calls" VALUES(6,1800000000.0,1,'generator','generate','writer',2,2,0,0,0,2.2e-05,0.0,0,0.0001);
INSERT INTO "calls" VALUES(6,1800000000.0,1,'evaluator','evaluate','judge',66,6,0,0,0,0.000126,0.0,0,0.0001);
CREATE TABLE drafts (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    id TEXT NOT NULL,
    parent TEXT,
    value NOT NULL,
    UNIQUE (run, id)
);
INSERT INTO "drafts" VALUES(1,'draft_5f6ed92448b13051',NULL,'{"task":null,"output":null,"flaw":null,"cost":{"total":2.2e-05,"unconfirmed":0.0,"complete":true,"estimated":false,"calls":[{"path":"evaluator_optimizer.1/round.1/write/candidate.1/generate.1/call.1","agent":"generator","role":"generate","model":"writer","round":1,"usage":{"input_tokens":2,"output_tokens":2,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0},"usd":2.2e-05,"estimated":false,"seconds":0.0001}]},"turns":[{"role":"user","content":"A task."},{"role":"assistant","content":"draft 1"}]}');
INSERT INTO "drafts" VALUES(2,'draft_298e693b65a22f41',NULL,'{"task":null,"output":null,"flaw":null,"cost":{"total":2.2e-05,"unconfirmed":0.0,"complete":true,"estimated":false,"calls":[{"path":"evaluator_optimizer.1/round.1/write/candidate.1/generate.1/call.1","agent":"generator","role":"generate","model":"writer","round":1,"usage":{"input_tokens":2,"output_tokens":2,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0},"usd":2.2e-05,"estimated":false,"seconds":0.0001}]},"turns":[{"role":"user","content":"A task."},{"role":"assistant","content":"draft 1"}]}');
INSERT INTO "drafts" VALUES(3,'draft_1500b6e121867d29',NULL,X'7B227461736B223A6E756C6C2C226F7574707574223A6E756C6C2C22666C6177223A6E756C6C2C22636F7374223A7B22746F74616C223A322E37652D30352C22756E636F6E6669726D6564223A302E302C22636F6D706C657465223A747275652C22657374696D61746564223A66616C73652C2263616C6C73223A5B7B2270617468223A226576616C7561746F725F6F7074696D697A65722E312F726F756E642E312F77726974652F63616E6469646174652E312F67656E65726174652E312F63616C6C2E31222C226167656E74223A2267656E657261746F72222C22726F6C65223A2267656E6572617465222C226D6F64656C223A22777269746572222C22726F756E64223A312C227573616765223A7B22696E7075745F746F6B656E73223A372C226F75747075745F746F6B656E73223A322C2263616368655F726561645F746F6B656E73223A302C2263616368655F77726974655F746F6B656E73223A302C22726561736F6E696E675F746F6B656E73223A307D2C22757364223A322E37652D30352C22657374696D61746564223A66616C73652C227365636F6E6473223A302E303030317D5D7D2C227475726E73223A5B7B22726F6C65223A2275736572222C22636F6E74656E74223A2241207461736B2077697468205C75303030302C20EDB28020616E6420C3A92E227D2C7B22726F6C65223A22617373697374616E74222C22636F6E74656E74223A2264726166742031227D5D7D');
INSERT INTO "drafts" VALUES(3,'draft_49abbb77ff7ca373','draft_1500b6e121867d29','{"task":null,"output":null,"flaw":null,"cost":{"total":5.1e-05,"unconfirmed":0.0,"complete":true,"estimated":false,"calls":[{"path":"evaluator_optimizer.1/round.2/write/candidate.1/generate.1/call.1","agent":"generator","role":"generate","model":"writer","round":2,"usage":{"input_tokens":31,"output_tokens":2,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0},"usd":5.1e-05,"estimated":false,"seconds":0.0001}]},"turns":[{"role":"user","content":"That draft needs changes.\n\nfix 1\n\nRewrite it, and reply with the whole new version only."},{"role":"assistant","content":"draft 2"}]}');
INSERT INTO "drafts" VALUES(4,'draft_dd9ea47faf178890',NULL,'{"task":null,"output":null,"flaw":null,"cost":{"total":2.2e-05,"unconfirmed":0.0,"complete":true,"estimated":false,"calls":[{"path":"evaluator_optimizer.1/round.1/write/candidate.1/generate.1/call.1","agent":"generator","role":"generate","model":"writer","round":1,"usage":{"input_tokens":2,"output_tokens":2,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0},"usd":2.2e-05,"estimated":false,"seconds":0.0001}]},"turns":[{"role":"user","content":"A task."},{"role":"assistant","content":"draft 1"}]}');
INSERT INTO "drafts" VALUES(5,'draft_a53d032c9b79eece',NULL,'{"task":null,"output":null,"flaw":null,"cost":{"total":2.2e-05,"unconfirmed":0.0,"complete":true,"estimated":false,"calls":[{"path":"evaluator_optimizer.1/round.1/write/candidate.1/generate.1/call.1","agent":"generator","role":"generate","model":"writer","round":1,"usage":{"input_tokens":2,"output_tokens":2,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0},"usd":2.2e-05,"estimated":false,"seconds":0.0001}]},"turns":[{"role":"user","content":"A task."},{"role":"assistant","content":"draft 1"}]}');
CREATE TABLE failed_checks (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    name TEXT NOT NULL,
    PRIMARY KEY (run, name)
) WITHOUT ROWID;
INSERT INTO "failed_checks" VALUES(2,'max_words');
CREATE TABLE holds (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    attempt INTEGER NOT NULL,
    path TEXT NOT NULL,
    usd REAL NOT NULL,
    PRIMARY KEY (run, attempt)
) WITHOUT ROWID;
INSERT INTO "holds" VALUES(3,4,'evaluator_optimizer.1/round.2/candidate.1/examine.1/evaluate.1/call.1',0.08231);
CREATE TABLE labels (
    run_id TEXT NOT NULL,
    name TEXT NOT NULL,
    at REAL NOT NULL,
    decision TEXT NOT NULL,
    passed INTEGER NOT NULL,
    score REAL,
    value NOT NULL
);
INSERT INTO "labels" VALUES('decided','evaluator_optimizer',1800000000.0,'approve',1,9.0,'{"task":"A task.","draft_id":"draft_a53d032c9b79eece","output":"draft 1","text":""}');
CREATE TABLE marks (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    criterion TEXT NOT NULL,
    score REAL NOT NULL,
    passed INTEGER NOT NULL,
    PRIMARY KEY (run, criterion)
) WITHOUT ROWID;
INSERT INTO "marks" VALUES(1,'clarity',9.0,1);
CREATE TABLE pruned_batches (
    batch TEXT PRIMARY KEY, cost REAL NOT NULL, unconfirmed REAL NOT NULL, complete INTEGER NOT NULL
);
INSERT INTO "pruned_batches" VALUES('batch',1.58000000000000018684e-04,0.0,1);
CREATE TABLE questions (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    path TEXT NOT NULL,
    digest TEXT NOT NULL,
    draft TEXT NOT NULL,
    scorecard TEXT NOT NULL,
    asked REAL NOT NULL,
    answer,
    UNIQUE (run, path)
);
INSERT INTO "questions" VALUES(4,'evaluator_optimizer.1/review.1','b537ecc8c9b0f70628a35f14ddf28ae8','draft_dd9ea47faf178890','card_97065d9c63af2475',1800000000.0,NULL);
INSERT INTO "questions" VALUES(5,'evaluator_optimizer.1/review.1','b537ecc8c9b0f70628a35f14ddf28ae8','draft_a53d032c9b79eece','card_4bdbae945596b660',1800000000.0,'{"decision":"approve","text":""}');
CREATE TABLE results (run INTEGER PRIMARY KEY REFERENCES runs ON DELETE CASCADE, value NOT NULL);
INSERT INTO "results" VALUES(1,'{"output":"draft 1","passed":true,"score":9,"stop_reason":"passed","cost_estimate":0.000297,"run_id":"passed","trace_id":null,"name":"evaluator_optimizer","error":null,"draft_id":"draft_5f6ed92448b13051","early_stop":true,"unjudged":[],"failed_stage":null,"usage":{"input_tokens":157,"output_tokens":14,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0},"cost":{"total":0.000297,"unconfirmed":0.0,"complete":true,"estimated":false,"calls":[{"path":"evaluator_optimizer.1/round.1/write/candidate.1/generate.1/call.1","agent":"generator","role":"generate","model":"writer","round":1,"usage":{"input_tokens":2,"output_tokens":2,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0},"usd":2.2e-05,"estimated":false,"seconds":0.0001},{"path":"evaluator_optimizer.1/round.1/candidate.1/examine.1/evaluate.1/call.1","agent":"evaluator","role":"evaluate","model":"judge","round":1,"usage":{"input_tokens":155,"output_tokens":12,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0},"usd":0.000275,"estimated":false,"seconds":0.0001}]},"rounds":[{"number":1,"output":"draft 1","score":9,"passed":true,"feedback":"- clarity (9 of 10): Clear.","cost_estimate":0.000297,"scorecard":{"id":"card_da92b2fcb2f5d621","draft_id":"draft_5f6ed92448b13051","passed":true,"overall_score":9.0,"threshold":8.0,"approved":null,"feedback":"- clarity (9 of 10): Clear.","criteria":{"clarity":{"score":9.0,"feedback":"Clear.","passed":true}},"failed_checks":{},"whole":true,"votes":[{"judge":"evaluator","score":9.0,"approved":null,"feedback":"","criteria":{"clarity":{"score":9.0,"feedback":"Clear.","passed":true}},"error":null}],"cost":{"total":0.000275,"unconfirmed":0.0,"complete":true,"estimated":false,"calls":[{"path":"evaluator_optimizer.1/round.1/candidate.1/examine.1/evaluate.1/call.1","agent":"evaluator","role":"evaluate","model":"judge","round":1,"usage":{"input_tokens":155,"output_tokens":12,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0},"usd":0.000275,"estimated":false,"seconds":0.0001}]}},"cost":{"total":0.000297,"unconfirmed":0.0,"complete":true,"estimated":false,"calls":[{"path":"evaluator_optimizer.1/round.1/write/candidate.1/generate.1/call.1","agent":"generator","role":"generate","model":"writer","round":1,"usage":{"input_tokens":2,"output_tokens":2,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0},"usd":2.2e-05,"estimated":false,"seconds":0.0001},{"path":"evaluator_optimizer.1/round.1/candidate.1/examine.1/evaluate.1/call.1","agent":"evaluator","role":"evaluate","model":"judge","round":1,"usage":{"input_tokens":155,"output_tokens":12,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0},"usd":0.000275,"estimated":false,"seconds":0.0001}]},"runners_up":[]}],"reviews":[],"stages":[]}');
INSERT INTO "results" VALUES(2,'{"output":"draft 1","passed":false,"score":null,"stop_reason":"max_rounds","cost_estimate":2.2e-05,"run_id":"failed","trace_id":null,"name":"evaluator_optimizer","error":null,"draft_id":"draft_298e693b65a22f41","early_stop":false,"unjudged":[],"failed_stage":null,"usage":{"input_tokens":2,"output_tokens":2,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0},"cost":{"total":2.2e-05,"unconfirmed":0.0,"complete":true,"estimated":false,"calls":[{"path":"evaluator_optimizer.1/round.1/write/candidate.1/generate.1/call.1","agent":"generator","role":"generate","model":"writer","round":1,"usage":{"input_tokens":2,"output_tokens":2,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0},"usd":2.2e-05,"estimated":false,"seconds":0.0001}]},"rounds":[{"number":1,"output":"draft 1","score":null,"passed":false,"feedback":"Too long: 2 words. Use at most 1 word.","cost_estimate":2.2e-05,"scorecard":{"id":"card_407075adf37f5347","draft_id":"draft_298e693b65a22f41","passed":false,"overall_score":null,"threshold":8.0,"approved":null,"feedback":"Too long: 2 words. Use at most 1 word.","criteria":{},"failed_checks":{"max_words":"Too long: 2 words. Use at most 1 word."},"whole":true,"votes":[],"cost":{"total":0.0,"unconfirmed":0.0,"complete":true,"estimated":false,"calls":[]}},"cost":{"total":2.2e-05,"unconfirmed":0.0,"complete":true,"estimated":false,"calls":[{"path":"evaluator_optimizer.1/round.1/write/candidate.1/generate.1/call.1","agent":"generator","role":"generate","model":"writer","round":1,"usage":{"input_tokens":2,"output_tokens":2,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0},"usd":2.2e-05,"estimated":false,"seconds":0.0001}]},"runners_up":[]}],"reviews":[],"stages":[]}');
INSERT INTO "results" VALUES(3,'{"output":"draft 1","passed":false,"score":4,"stop_reason":"error","cost_estimate":0.000209,"run_id":"stuck","trace_id":null,"name":"evaluator_optimizer","error":{"type":"ProviderUnavailable","message":"The connection was reset."},"draft_id":"draft_1500b6e121867d29","early_stop":false,"unjudged":["draft 2"],"failed_stage":null,"usage":{"input_tokens":109,"output_tokens":10,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0},"cost":{"total":0.000209,"unconfirmed":0.08231,"complete":true,"estimated":false,"calls":[{"path":"evaluator_optimizer.1/round.1/write/candidate.1/generate.1/call.1","agent":"generator","role":"generate","model":"writer","round":1,"usage":{"input_tokens":7,"output_tokens":2,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0},"usd":2.7e-05,"estimated":false,"seconds":0.0001},{"path":"evaluator_optimizer.1/round.1/candidate.1/examine.1/evaluate.1/call.1","agent":"evaluator","role":"evaluate","model":"judge","round":1,"usage":{"input_tokens":71,"output_tokens":6,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0},"usd":0.000131,"estimated":false,"seconds":0.0001},{"path":"evaluator_optimizer.1/round.2/write/candidate.1/generate.1/call.1","agent":"generator","role":"generate","model":"writer","round":2,"usage":{"input_tokens":31,"output_tokens":2,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0},"usd":5.1e-05,"estimated":false,"seconds":0.0001}]},"rounds":[{"number":1,"output":"draft 1","score":4,"passed":false,"feedback":"fix 1","cost_estimate":0.00015800000000000002,"scorecard":{"id":"card_1807d5f6bec7080c","draft_id":"draft_1500b6e121867d29","passed":false,"overall_score":4.0,"threshold":8.0,"approved":null,"feedback":"fix 1","criteria":{},"failed_checks":{},"whole":true,"votes":[{"judge":"evaluator","score":4.0,"approved":null,"feedback":"fix 1","criteria":{},"error":null}],"cost":{"total":0.000131,"unconfirmed":0.0,"complete":true,"estimated":false,"calls":[{"path":"evaluator_optimizer.1/round.1/candidate.1/examine.1/evaluate.1/call.1","agent":"evaluator","role":"evaluate","model":"judge","round":1,"usage":{"input_tokens":71,"output_tokens":6,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0},"usd":0.000131,"estimated":false,"seconds":0.0001}]}},"cost":{"total":0.00015800000000000002,"unconfirmed":0.0,"complete":true,"estimated":false,"calls":[{"path":"evaluator_optimizer.1/round.1/write/candidate.1/generate.1/call.1","agent":"generator","role":"generate","model":"writer","round":1,"usage":{"input_tokens":7,"output_tokens":2,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0},"usd":2.7e-05,"estimated":false,"seconds":0.0001},{"path":"evaluator_optimizer.1/round.1/candidate.1/examine.1/evaluate.1/call.1","agent":"evaluator","role":"evaluate","model":"judge","round":1,"usage":{"input_tokens":71,"output_tokens":6,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0},"usd":0.000131,"estimated":false,"seconds":0.0001}]},"runners_up":[]}],"reviews":[],"stages":[]}');
INSERT INTO "results" VALUES(4,'{"output":"draft 1","passed":false,"score":9,"stop_reason":"awaiting_review","cost_estimate":0.000148,"run_id":"waiting","trace_id":null,"name":"evaluator_optimizer","error":null,"draft_id":"draft_dd9ea47faf178890","early_stop":false,"unjudged":[],"failed_stage":null,"usage":{"input_tokens":68,"output_tokens":8,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0},"cost":{"total":0.000148,"unconfirmed":0.0,"complete":true,"estimated":false,"calls":[{"path":"evaluator_optimizer.1/round.1/write/candidate.1/generate.1/call.1","agent":"generator","role":"generate","model":"writer","round":1,"usage":{"input_tokens":2,"output_tokens":2,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0},"usd":2.2e-05,"estimated":false,"seconds":0.0001},{"path":"evaluator_optimizer.1/round.1/candidate.1/examine.1/evaluate.1/call.1","agent":"evaluator","role":"evaluate","model":"judge","round":1,"usage":{"input_tokens":66,"output_tokens":6,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0},"usd":0.000126,"estimated":false,"seconds":0.0001}]},"rounds":[{"number":1,"output":"draft 1","score":9,"passed":true,"feedback":"fix 1","cost_estimate":0.000148,"scorecard":{"id":"card_97065d9c63af2475","draft_id":"draft_dd9ea47faf178890","passed":true,"overall_score":9.0,"threshold":8.0,"approved":null,"feedback":"fix 1","criteria":{},"failed_checks":{},"whole":true,"votes":[{"judge":"evaluator","score":9.0,"approved":null,"feedback":"fix 1","criteria":{},"error":null}],"cost":{"total":0.000126,"unconfirmed":0.0,"complete":true,"estimated":false,"calls":[{"path":"evaluator_optimizer.1/round.1/candidate.1/examine.1/evaluate.1/call.1","agent":"evaluator","role":"evaluate","model":"judge","round":1,"usage":{"input_tokens":66,"output_tokens":6,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0},"usd":0.000126,"estimated":false,"seconds":0.0001}]}},"cost":{"total":0.000148,"unconfirmed":0.0,"complete":true,"estimated":false,"calls":[{"path":"evaluator_optimizer.1/round.1/write/candidate.1/generate.1/call.1","agent":"generator","role":"generate","model":"writer","round":1,"usage":{"input_tokens":2,"output_tokens":2,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0},"usd":2.2e-05,"estimated":false,"seconds":0.0001},{"path":"evaluator_optimizer.1/round.1/candidate.1/examine.1/evaluate.1/call.1","agent":"evaluator","role":"evaluate","model":"judge","round":1,"usage":{"input_tokens":66,"output_tokens":6,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0},"usd":0.000126,"estimated":false,"seconds":0.0001}]},"runners_up":[]}],"reviews":[],"stages":[]}');
INSERT INTO "results" VALUES(5,'{"output":"draft 1","passed":false,"score":9,"stop_reason":"awaiting_review","cost_estimate":0.000148,"run_id":"decided","trace_id":null,"name":"evaluator_optimizer","error":null,"draft_id":"draft_a53d032c9b79eece","early_stop":false,"unjudged":[],"failed_stage":null,"usage":{"input_tokens":68,"output_tokens":8,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0},"cost":{"total":0.000148,"unconfirmed":0.0,"complete":true,"estimated":false,"calls":[{"path":"evaluator_optimizer.1/round.1/write/candidate.1/generate.1/call.1","agent":"generator","role":"generate","model":"writer","round":1,"usage":{"input_tokens":2,"output_tokens":2,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0},"usd":2.2e-05,"estimated":false,"seconds":0.0001},{"path":"evaluator_optimizer.1/round.1/candidate.1/examine.1/evaluate.1/call.1","agent":"evaluator","role":"evaluate","model":"judge","round":1,"usage":{"input_tokens":66,"output_tokens":6,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0},"usd":0.000126,"estimated":false,"seconds":0.0001}]},"rounds":[{"number":1,"output":"draft 1","score":9,"passed":true,"feedback":"fix 1","cost_estimate":0.000148,"scorecard":{"id":"card_4bdbae945596b660","draft_id":"draft_a53d032c9b79eece","passed":true,"overall_score":9.0,"threshold":8.0,"approved":null,"feedback":"fix 1","criteria":{},"failed_checks":{},"whole":true,"votes":[{"judge":"evaluator","score":9.0,"approved":null,"feedback":"fix 1","criteria":{},"error":null}],"cost":{"total":0.000126,"unconfirmed":0.0,"complete":true,"estimated":false,"calls":[{"path":"evaluator_optimizer.1/round.1/candidate.1/examine.1/evaluate.1/call.1","agent":"evaluator","role":"evaluate","model":"judge","round":1,"usage":{"input_tokens":66,"output_tokens":6,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0},"usd":0.000126,"estimated":false,"seconds":0.0001}]}},"cost":{"total":0.000148,"unconfirmed":0.0,"complete":true,"estimated":false,"calls":[{"path":"evaluator_optimizer.1/round.1/write/candidate.1/generate.1/call.1","agent":"generator","role":"generate","model":"writer","round":1,"usage":{"input_tokens":2,"output_tokens":2,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0},"usd":2.2e-05,"estimated":false,"seconds":0.0001},{"path":"evaluator_optimizer.1/round.1/candidate.1/examine.1/evaluate.1/call.1","agent":"evaluator","role":"evaluate","model":"judge","round":1,"usage":{"input_tokens":66,"output_tokens":6,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0},"usd":0.000126,"estimated":false,"seconds":0.0001}]},"runners_up":[]}],"reviews":[],"stages":[]}');
INSERT INTO "results" VALUES(6,'{"output":"draft 1","passed":true,"score":9,"stop_reason":"passed","cost_estimate":0.000148,"run_id":"served","trace_id":null,"name":"evaluator_optimizer","error":null,"draft_id":"draft_47a8a68bc425f0d4","early_stop":true,"unjudged":[],"failed_stage":null,"usage":{"input_tokens":68,"output_tokens":8,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0},"cost":{"total":0.000148,"unconfirmed":0.0,"complete":true,"estimated":false,"calls":[{"path":"evaluator_optimizer.1/round.1/write/candidate.1/generate.1/call.1","agent":"generator","role":"generate","model":"writer","round":1,"usage":{"input_tokens":2,"output_tokens":2,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0},"usd":2.2e-05,"estimated":false,"seconds":0.0001},{"path":"evaluator_optimizer.1/round.1/candidate.1/examine.1/evaluate.1/call.1","agent":"evaluator","role":"evaluate","model":"judge","round":1,"usage":{"input_tokens":66,"output_tokens":6,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0},"usd":0.000126,"estimated":false,"seconds":0.0001}]},"rounds":[{"number":1,"output":"draft 1","score":9,"passed":true,"feedback":"fix 1","cost_estimate":0.000148,"scorecard":{"id":"card_5be8eb04f6cd12e1","draft_id":"draft_47a8a68bc425f0d4","passed":true,"overall_score":9.0,"threshold":8.0,"approved":null,"feedback":"fix 1","criteria":{},"failed_checks":{},"whole":true,"votes":[{"judge":"evaluator","score":9.0,"approved":null,"feedback":"fix 1","criteria":{},"error":null}],"cost":{"total":0.000126,"unconfirmed":0.0,"complete":true,"estimated":false,"calls":[{"path":"evaluator_optimizer.1/round.1/candidate.1/examine.1/evaluate.1/call.1","agent":"evaluator","role":"evaluate","model":"judge","round":1,"usage":{"input_tokens":66,"output_tokens":6,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0},"usd":0.000126,"estimated":false,"seconds":0.0001}]}},"cost":{"total":0.000148,"unconfirmed":0.0,"complete":true,"estimated":false,"calls":[{"path":"evaluator_optimizer.1/round.1/write/candidate.1/generate.1/call.1","agent":"generator","role":"generate","model":"writer","round":1,"usage":{"input_tokens":2,"output_tokens":2,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0},"usd":2.2e-05,"estimated":false,"seconds":0.0001},{"path":"evaluator_optimizer.1/round.1/candidate.1/examine.1/evaluate.1/call.1","agent":"evaluator","role":"evaluate","model":"judge","round":1,"usage":{"input_tokens":66,"output_tokens":6,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0},"usd":0.000126,"estimated":false,"seconds":0.0001}]},"runners_up":[]}],"reviews":[],"stages":[]}');
CREATE TABLE rounds (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    number INTEGER NOT NULL,
    score REAL,
    threshold REAL NOT NULL,
    passed INTEGER NOT NULL,
    approved INTEGER,
    whole INTEGER NOT NULL,
    failed_checks INTEGER NOT NULL,
    failed_criteria INTEGER NOT NULL,
    cost REAL NOT NULL,
    PRIMARY KEY (run, number)
) WITHOUT ROWID;
INSERT INTO "rounds" VALUES(1,1,9.0,8.0,1,NULL,1,0,0,0.000297);
INSERT INTO "rounds" VALUES(2,1,NULL,8.0,0,NULL,1,1,0,2.2e-05);
INSERT INTO "rounds" VALUES(3,1,4.0,8.0,0,NULL,1,0,0,1.58000000000000018684e-04);
INSERT INTO "rounds" VALUES(4,1,9.0,8.0,1,NULL,1,0,0,0.000148);
INSERT INTO "rounds" VALUES(5,1,9.0,8.0,1,NULL,1,0,0,0.000148);
INSERT INTO "rounds" VALUES(6,1,9.0,8.0,1,NULL,1,0,0,0.000148);
CREATE TABLE runs (
    run INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    pattern TEXT,
    model TEXT,
    settings TEXT NOT NULL,
    scale_low REAL,
    scale_high REAL,
    batch TEXT,
    row_id TEXT,
    variant TEXT,
    purpose TEXT,
    elsewhere INTEGER NOT NULL DEFAULT 0,
    started REAL NOT NULL,
    updated REAL NOT NULL,
    stop_reason TEXT,
    final INTEGER NOT NULL DEFAULT 0,
    passed INTEGER,
    score REAL,
    rounds INTEGER,
    reviews INTEGER NOT NULL DEFAULT 0,
    error TEXT,
    trace_id TEXT,
    cost REAL NOT NULL DEFAULT 0,
    unconfirmed REAL NOT NULL DEFAULT 0,
    complete INTEGER NOT NULL DEFAULT 1
);
INSERT INTO "runs" VALUES(1,'passed','run','evaluator_optimizer','evaluator_optimizer','writer','8b28ec69a01d2b079de9283af6fc9f35',0.0,10.0,'batch','passed','short',NULL,0,1800000000.0,1800000000.0,'passed',1,1,9.0,1,0,NULL,NULL,0.000297,0.0,1);
INSERT INTO "runs" VALUES(2,'failed','run','evaluator_optimizer','evaluator_optimizer','writer','9413160621b22c146a12d27128182703',0.0,10.0,'batch','failed','short',NULL,0,1800000000.0,1800000000.0,'max_rounds',1,0,NULL,1,0,NULL,NULL,2.2e-05,0.0,1);
INSERT INTO "runs" VALUES(3,'stuck','run','evaluator_optimizer','evaluator_optimizer','writer','60e073664d80de27e1679621f024f8fc',0.0,10.0,'batch','stuck','short',NULL,0,1800000000.0,1800000000.0,'error',0,0,4.0,1,0,'ProviderUnavailable',NULL,0.000209,0.08231,1);
INSERT INTO "runs" VALUES(4,'waiting','run','evaluator_optimizer','evaluator_optimizer','writer','97c8883442645a52899ae932fd63043b',0.0,10.0,'batch','waiting','short',NULL,0,1800000000.0,1800000000.0,'awaiting_review',0,0,9.0,1,0,NULL,NULL,0.000148,0.0,1);
INSERT INTO "runs" VALUES(5,'decided','run','evaluator_optimizer','evaluator_optimizer','writer','97c8883442645a52899ae932fd63043b',0.0,10.0,'batch','decided','short',NULL,0,1800000000.0,1800000000.0,'awaiting_review',0,0,9.0,1,0,NULL,NULL,0.000148,0.0,1);
INSERT INTO "runs" VALUES(6,'served','run','evaluator_optimizer','evaluator_optimizer','writer','e49c8aa84f8984409ca41e86602a1b11',0.0,10.0,NULL,NULL,NULL,NULL,1,1800000000.0,1800000000.0,'passed',1,1,9.0,1,0,NULL,NULL,0.000148,0.0,1);
CREATE TABLE scorecards (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    id TEXT NOT NULL,
    value NOT NULL,
    UNIQUE (run, id)
);
INSERT INTO "scorecards" VALUES(1,'card_da92b2fcb2f5d621','{"id":"card_da92b2fcb2f5d621","draft_id":"draft_5f6ed92448b13051","passed":true,"overall_score":9.0,"threshold":8.0,"approved":null,"feedback":"- clarity (9 of 10): Clear.","criteria":{"clarity":{"score":9.0,"feedback":"Clear.","passed":true}},"failed_checks":{},"whole":true,"votes":[{"judge":"evaluator","score":9.0,"approved":null,"feedback":"","criteria":{"clarity":{"score":9.0,"feedback":"Clear.","passed":true}},"error":null}],"cost":{"total":0.000275,"unconfirmed":0.0,"complete":true,"estimated":false,"calls":[{"path":"evaluator_optimizer.1/round.1/candidate.1/examine.1/evaluate.1/call.1","agent":"evaluator","role":"evaluate","model":"judge","round":1,"usage":{"input_tokens":155,"output_tokens":12,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0},"usd":0.000275,"estimated":false,"seconds":0.0001}]}}');
INSERT INTO "scorecards" VALUES(2,'card_407075adf37f5347','{"id":"card_407075adf37f5347","draft_id":"draft_298e693b65a22f41","passed":false,"overall_score":null,"threshold":8.0,"approved":null,"feedback":"Too long: 2 words. Use at most 1 word.","criteria":{},"failed_checks":{"max_words":"Too long: 2 words. Use at most 1 word."},"whole":true,"votes":[],"cost":{"total":0.0,"unconfirmed":0.0,"complete":true,"estimated":false,"calls":[]}}');
INSERT INTO "scorecards" VALUES(3,'card_1807d5f6bec7080c','{"id":"card_1807d5f6bec7080c","draft_id":"draft_1500b6e121867d29","passed":false,"overall_score":4.0,"threshold":8.0,"approved":null,"feedback":"fix 1","criteria":{},"failed_checks":{},"whole":true,"votes":[{"judge":"evaluator","score":4.0,"approved":null,"feedback":"fix 1","criteria":{},"error":null}],"cost":{"total":0.000131,"unconfirmed":0.0,"complete":true,"estimated":false,"calls":[{"path":"evaluator_optimizer.1/round.1/candidate.1/examine.1/evaluate.1/call.1","agent":"evaluator","role":"evaluate","model":"judge","round":1,"usage":{"input_tokens":71,"output_tokens":6,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0},"usd":0.000131,"estimated":false,"seconds":0.0001}]}}');
INSERT INTO "scorecards" VALUES(4,'card_97065d9c63af2475','{"id":"card_97065d9c63af2475","draft_id":"draft_dd9ea47faf178890","passed":true,"overall_score":9.0,"threshold":8.0,"approved":null,"feedback":"fix 1","criteria":{},"failed_checks":{},"whole":true,"votes":[{"judge":"evaluator","score":9.0,"approved":null,"feedback":"fix 1","criteria":{},"error":null}],"cost":{"total":0.000126,"unconfirmed":0.0,"complete":true,"estimated":false,"calls":[{"path":"evaluator_optimizer.1/round.1/candidate.1/examine.1/evaluate.1/call.1","agent":"evaluator","role":"evaluate","model":"judge","round":1,"usage":{"input_tokens":66,"output_tokens":6,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0},"usd":0.000126,"estimated":false,"seconds":0.0001}]}}');
INSERT INTO "scorecards" VALUES(5,'card_4bdbae945596b660','{"id":"card_4bdbae945596b660","draft_id":"draft_a53d032c9b79eece","passed":true,"overall_score":9.0,"threshold":8.0,"approved":null,"feedback":"fix 1","criteria":{},"failed_checks":{},"whole":true,"votes":[{"judge":"evaluator","score":9.0,"approved":null,"feedback":"fix 1","criteria":{},"error":null}],"cost":{"total":0.000126,"unconfirmed":0.0,"complete":true,"estimated":false,"calls":[{"path":"evaluator_optimizer.1/round.1/candidate.1/examine.1/evaluate.1/call.1","agent":"evaluator","role":"evaluate","model":"judge","round":1,"usage":{"input_tokens":66,"output_tokens":6,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0},"usd":0.000126,"estimated":false,"seconds":0.0001}]}}');
CREATE TABLE settings (digest TEXT PRIMARY KEY, value NOT NULL);
INSERT INTO "settings" VALUES('8b28ec69a01d2b079de9283af6fc9f35','{"pattern":"evaluator_optimizer","criteria":[["clarity","Is it clear?",1.0,null]],"checks":[],"scale":[0.0,10.0],"pass_threshold":[8.0],"max_rounds":3,"patience":null,"candidates":1,"history":"full","review":null,"generator.pattern":"agent","generator.model":"writer","generator.system_prompt":"","evaluator.pattern":"agent","evaluator.model":"judge","evaluator.system_prompt":""}');
INSERT INTO "settings" VALUES('9413160621b22c146a12d27128182703','{"pattern":"evaluator_optimizer","criteria":[],"checks":[["max_words","61f09bccbe824221872c9a7a4c22414a"]],"scale":[0.0,10.0],"pass_threshold":[8.0],"max_rounds":1,"patience":null,"candidates":1,"history":"full","review":null,"generator.pattern":"agent","generator.model":"writer","generator.system_prompt":"","evaluator.pattern":"agent","evaluator.model":"judge","evaluator.system_prompt":""}');
INSERT INTO "settings" VALUES('60e073664d80de27e1679621f024f8fc','{"pattern":"evaluator_optimizer","criteria":[],"checks":[["max_words","5592707a001fa1e186ae3e7b1cd76beb"]],"scale":[0.0,10.0],"pass_threshold":[8.0],"max_rounds":3,"patience":null,"candidates":1,"history":"full","review":null,"generator.pattern":"agent","generator.model":"writer","generator.system_prompt":"","evaluator.pattern":"agent","evaluator.model":"judge","evaluator.system_prompt":""}');
INSERT INTO "settings" VALUES('97c8883442645a52899ae932fd63043b','{"pattern":"evaluator_optimizer","criteria":[],"checks":[],"scale":[0.0,10.0],"pass_threshold":[8.0],"max_rounds":3,"patience":null,"candidates":1,"history":"full","review":"always","generator.pattern":"agent","generator.model":"writer","generator.system_prompt":"","evaluator.pattern":"agent","evaluator.model":"judge","evaluator.system_prompt":""}');
INSERT INTO "settings" VALUES('e49c8aa84f8984409ca41e86602a1b11','{"pattern":"evaluator_optimizer","criteria":[],"checks":[],"scale":[0.0,10.0],"pass_threshold":[8.0],"max_rounds":3,"patience":null,"candidates":1,"history":"full","review":null,"generator.pattern":"agent","generator.model":"writer","generator.system_prompt":"","evaluator.pattern":"agent","evaluator.model":"judge","evaluator.system_prompt":""}');
CREATE TABLE steps (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    path TEXT NOT NULL,
    kind TEXT NOT NULL,
    digest TEXT NOT NULL,
    value NOT NULL,
    UNIQUE (run, path)
);
INSERT INTO "steps" VALUES(1,'evaluator_optimizer.1/round.1/write/candidate.1/generate.1/call.1','call','f9c35b4ece9971869a029da34bdc534b','{"message":{"role":"assistant","content":"draft 1"},"finish_reason":"stop","cut_at":null,"call":{"path":"evaluator_optimizer.1/round.1/write/candidate.1/generate.1/call.1","agent":"generator","role":"generate","model":"writer","round":1,"usage":{"input_tokens":2,"output_tokens":2,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0},"usd":2.2e-05,"estimated":false,"seconds":0.0001},"unconfirmed":0.0}');
INSERT INTO "steps" VALUES(1,'evaluator_optimizer.1/round.1/candidate.1/examine.1/evaluate.1/call.1','call','630593bb098577db037e7b20dfe546c5','{"message":{"role":"assistant","content":"{\"clarity\": {\"score\": 9, \"feedback\": \"Clear.\"}}"},"finish_reason":"stop","cut_at":null,"call":{"path":"evaluator_optimizer.1/round.1/candidate.1/examine.1/evaluate.1/call.1","agent":"evaluator","role":"evaluate","model":"judge","round":1,"usage":{"input_tokens":155,"output_tokens":12,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0},"usd":0.000275,"estimated":false,"seconds":0.0001},"unconfirmed":0.0}');
INSERT INTO "steps" VALUES(2,'evaluator_optimizer.1/round.1/write/candidate.1/generate.1/call.1','call','f9c35b4ece9971869a029da34bdc534b','{"message":{"role":"assistant","content":"draft 1"},"finish_reason":"stop","cut_at":null,"call":{"path":"evaluator_optimizer.1/round.1/write/candidate.1/generate.1/call.1","agent":"generator","role":"generate","model":"writer","round":1,"usage":{"input_tokens":2,"output_tokens":2,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0},"usd":2.2e-05,"estimated":false,"seconds":0.0001},"unconfirmed":0.0}');
INSERT INTO "steps" VALUES(2,'evaluator_optimizer.1/round.1/candidate.1/examine.1/check.1','check','d32ad8fa7e0d811554a51ef4cd97eff7','{"name":"max_words","reason":"Too long: 2 words. Use at most 1 word."}');
INSERT INTO "steps" VALUES(3,'evaluator_optimizer.1/round.1/write/candidate.1/generate.1/call.1','call','0882de6c4ab8d4cf61840c2bfb489c94','{"message":{"role":"assistant","content":"draft 1"},"finish_reason":"stop","cut_at":null,"call":{"path":"evaluator_optimizer.1/round.1/write/candidate.1/generate.1/call.1","agent":"generator","role":"generate","model":"writer","round":1,"usage":{"input_tokens":7,"output_tokens":2,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0},"usd":2.7e-05,"estimated":false,"seconds":0.0001},"unconfirmed":0.0}');
INSERT INTO "steps" VALUES(3,'evaluator_optimizer.1/round.1/candidate.1/examine.1/check.1','check','d32ad8fa7e0d811554a51ef4cd97eff7','{"name":"max_words","reason":null}');
INSERT INTO "steps" VALUES(3,'evaluator_optimizer.1/round.1/candidate.1/examine.1/evaluate.1/call.1','call','6d41d7df07887f05f897e69303d32973','{"message":{"role":"assistant","content":"SCORE: 4\nFEEDBACK: fix 1"},"finish_reason":"stop","cut_at":null,"call":{"path":"evaluator_optimizer.1/round.1/candidate.1/examine.1/evaluate.1/call.1","agent":"evaluator","role":"evaluate","model":"judge","round":1,"usage":{"input_tokens":71,"output_tokens":6,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0},"usd":0.000131,"estimated":false,"seconds":0.0001},"unconfirmed":0.0}');
INSERT INTO "steps" VALUES(3,'evaluator_optimizer.1/round.2/write/candidate.1/generate.1/call.1','call','f4372b5f4f388e4e41866e67009633d0','{"message":{"role":"assistant","content":"draft 2"},"finish_reason":"stop","cut_at":null,"call":{"path":"evaluator_optimizer.1/round.2/write/candidate.1/generate.1/call.1","agent":"generator","role":"generate","model":"writer","round":2,"usage":{"input_tokens":31,"output_tokens":2,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0},"usd":5.1e-05,"estimated":false,"seconds":0.0001},"unconfirmed":0.0}');
INSERT INTO "steps" VALUES(3,'evaluator_optimizer.1/round.2/candidate.1/examine.1/check.1','check','8afe3ce238eb2f2c5787ae3a1a6f6ca0','{"name":"max_words","reason":null}');
INSERT INTO "steps" VALUES(4,'evaluator_optimizer.1/round.1/write/candidate.1/generate.1/call.1','call','f9c35b4ece9971869a029da34bdc534b','{"message":{"role":"assistant","content":"draft 1"},"finish_reason":"stop","cut_at":null,"call":{"path":"evaluator_optimizer.1/round.1/write/candidate.1/generate.1/call.1","agent":"generator","role":"generate","model":"writer","round":1,"usage":{"input_tokens":2,"output_tokens":2,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0},"usd":2.2e-05,"estimated":false,"seconds":0.0001},"unconfirmed":0.0}');
INSERT INTO "steps" VALUES(4,'evaluator_optimizer.1/round.1/candidate.1/examine.1/evaluate.1/call.1','call','40c09e4375bf00827a5e51e5b2ce2c81','{"message":{"role":"assistant","content":"SCORE: 9\nFEEDBACK: fix 1"},"finish_reason":"stop","cut_at":null,"call":{"path":"evaluator_optimizer.1/round.1/candidate.1/examine.1/evaluate.1/call.1","agent":"evaluator","role":"evaluate","model":"judge","round":1,"usage":{"input_tokens":66,"output_tokens":6,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0},"usd":0.000126,"estimated":false,"seconds":0.0001},"unconfirmed":0.0}');
INSERT INTO "steps" VALUES(5,'evaluator_optimizer.1/round.1/write/candidate.1/generate.1/call.1','call','f9c35b4ece9971869a029da34bdc534b','{"message":{"role":"assistant","content":"draft 1"},"finish_reason":"stop","cut_at":null,"call":{"path":"evaluator_optimizer.1/round.1/write/candidate.1/generate.1/call.1","agent":"generator","role":"generate","model":"writer","round":1,"usage":{"input_tokens":2,"output_tokens":2,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0},"usd":2.2e-05,"estimated":false,"seconds":0.0001},"unconfirmed":0.0}');
INSERT INTO "steps" VALUES(5,'evaluator_optimizer.1/round.1/candidate.1/examine.1/evaluate.1/call.1','call','40c09e4375bf00827a5e51e5b2ce2c81','{"message":{"role":"assistant","content":"SCORE: 9\nFEEDBACK: fix 1"},"finish_reason":"stop","cut_at":null,"call":{"path":"evaluator_optimizer.1/round.1/candidate.1/examine.1/evaluate.1/call.1","agent":"evaluator","role":"evaluate","model":"judge","round":1,"usage":{"input_tokens":66,"output_tokens":6,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0},"usd":0.000126,"estimated":false,"seconds":0.0001},"unconfirmed":0.0}');
CREATE TABLE tasks (run INTEGER PRIMARY KEY REFERENCES runs ON DELETE CASCADE, task NOT NULL, labels NOT NULL);
INSERT INTO "tasks" VALUES(1,'"A task."','{"batch":"batch","row":"passed","variant":"short"}');
INSERT INTO "tasks" VALUES(2,'"A task."','{"batch":"batch","row":"failed","variant":"short"}');
INSERT INTO "tasks" VALUES(3,X'2241207461736B2077697468205C75303030302C20EDB28020616E6420C3A92E22','{"batch":"batch","row":"stuck","variant":"short"}');
INSERT INTO "tasks" VALUES(4,'"A task."','{"batch":"batch","row":"waiting","variant":"short"}');
INSERT INTO "tasks" VALUES(5,'"A task."','{"batch":"batch","row":"decided","variant":"short"}');
INSERT INTO "tasks" VALUES(6,'"A task."','{}');
CREATE INDEX runs_by_start ON runs (started);
CREATE INDEX runs_by_batch ON runs (batch, final) WHERE batch IS NOT NULL;
CREATE INDEX calls_by_run ON calls (run);
CREATE INDEX calls_by_model ON calls (model, role, run, usd);
CREATE TRIGGER call_added AFTER INSERT ON calls BEGIN
    UPDATE runs SET
        cost = cost + coalesce(new.usd, 0),
        unconfirmed = round(unconfirmed + new.unconfirmed, 12),
        complete = complete AND new.usd IS NOT NULL,
        updated = max(updated, new.at)
    WHERE run = new.run;
END;
CREATE TRIGGER hold_added AFTER INSERT ON holds BEGIN
    UPDATE runs SET unconfirmed = round(unconfirmed + new.usd, 12) WHERE run = new.run;
END;
CREATE TRIGGER hold_cleared AFTER DELETE ON holds BEGIN
    UPDATE runs SET unconfirmed = max(round(unconfirmed - old.usd, 12), 0) WHERE run = old.run;
END;
CREATE INDEX drafts_by_id ON drafts (id);
CREATE INDEX scorecards_by_id ON scorecards (id);
CREATE INDEX labels_by_run ON labels (run_id);
COMMIT;
