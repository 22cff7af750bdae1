{# Makes a summary reflect all that is committed: by waiting for summaryctl run, or by a refresh if none is up. #}
{% macro catch_up(relation, just_filled=false) %}
  {% set body %}
    DECLARE
      summary CONSTANT text := {{ summaryctl.name_of(relation) }};
      deadline CONSTANT timestamptz := clock_timestamp() + {{ summaryctl.literal(var('summary_timeout', '1 hour')) }}::interval;
      patience interval := '2 seconds';
      running boolean;
      trouble text;
    BEGIN
      -- summaryctl.wait outwaits a query that was refused, so it is called in rounds with a look at the status between them.
      LOOP
        running := summaryctl.running();
        BEGIN
          CALL summaryctl.wait(summary, CASE WHEN running THEN LEAST(patience, deadline - clock_timestamp()) ELSE '0' END);
          RETURN;
        EXCEPTION WHEN query_canceled THEN
          IF SQLERRM NOT LIKE 'timed out waiting%' OR running AND clock_timestamp() > deadline THEN
            RAISE;
          END IF;
        END;
        EXIT WHEN NOT running;
        BEGIN
          SELECT concat(name, ' is ', state, ': ' || error) INTO trouble {{ summaryctl.status_sql(relation) }} AND state IN ('failing', 'broken', 'paused');
          RAISE SQLSTATE 'SCT01'; -- lets go of the locks that the status took
        EXCEPTION WHEN SQLSTATE 'SCT01' THEN
        END;
        IF trouble IS NOT NULL AND patience > '2 seconds' THEN
          RAISE EXCEPTION '%', trouble;
        END IF;
        patience := patience * 2;
      END LOOP;
      {% if not just_filled %}
        PERFORM summaryctl.refresh(summary);
      {% endif %}
    END
  {% endset %}
  {% do summaryctl.query('DO ' ~ summaryctl.literal(body)) %}
{% endmacro %}


{# Catches up the summaries that nodes read, directly or through views and other summaries, lowest first.
   One that this invocation builds has caught up by itself. #}
{% macro catch_up_inputs(nodes, seen=none) %}
  {% set seen = [] if seen is none else seen %}
  {% for node in nodes %}
    {% for id in node.depends_on.nodes if id in graph.nodes and id not in seen %}
      {% do seen.append(id) %}
      {% set input = graph.nodes[id] %}
      {% set is_built = input.config.materialized == 'summary' and flags.WHICH != 'test' and id in selected_resources %}
      {% if input.config.materialized in ('summary', 'view', 'ephemeral') and not is_built %}
        {% do summaryctl.catch_up_inputs([input], seen) %}
        {% set relation = api.Relation.create(input.database, input.schema, input.alias) %}
        {% if input.config.materialized == 'summary' and summaryctl.status_of(relation) %}
          {% do summaryctl.catch_up(relation) %}
        {% endif %}
      {% endif %}
    {% endfor %}
  {% endfor %}
{% endmacro %}


{% macro catch_up_for_tests() %}
  {% if execute and flags.WHICH in ('test', 'build') %}
    {% do summaryctl.catch_up_inputs(graph.nodes.values() | selectattr('resource_type', '==', 'test') | selectattr('unique_id', 'in', selected_resources) | list) %}
  {% endif %}
  {{ return('') }}
{% endmacro %}
