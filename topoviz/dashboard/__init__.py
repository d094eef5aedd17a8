"""Shared widgets and caching. With the pages, this is the only importer of Streamlit.

A typical page follows. A `TopovizError` ends it and displays the error's message.

    analysis = analyze_topology(question := input_question())
    layer = select_layer(len(analysis.clouds))
    show_question_chart(question, plot_betti_curve(analysis, layer), "betti", layer)
"""
